"""The one record that every reader produces, and reading it from tables and plain text."""

import ast
import itertools
import math
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from minibert.data.columns import Columns, find_layout
from minibert.data.tables import TABLE_SUFFIXES, Table, open_table
from minibert.data.text_files import TextFile
from minibert.messages import MinibertError, log, quoted

_STRING = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""


@dataclass(frozen=True, slots=True)
class Example:
    """One case to learn from, or to predict.

    classify, regress   text, perhaps a pair; the label is a class or a number
    tag                 words, with a list of tags as the label; or just a text, to predict
    qa                  text is the question and pair the passage; the label lists the right
                        answers as (text, first character), and is empty if there are none
    choose              text and choices; the label is the right one's index, from 0
    """

    text: str = ""
    pair: str | None = None
    label: Any = None
    words: Sequence[str] = ()
    choices: Sequence[str] = ()
    where: str = field(default="", compare=False)  # the file and line, for messages
    row: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)  # as read


def read_examples(
    path: Path, columns: Columns, needed: Collection[str], optional: Collection[str] = ()
) -> Iterator[Example]:
    """Read a table whose columns play the needed roles: "text", "pair", "label", "choices"."""
    if set(needed) == {"text"} and not columns and not _is_table(path):
        return read_lines(path)
    return table_examples(open_table(path), columns, needed, optional)


def read_lines(path: Path) -> Iterator[Example]:
    """A text a line."""
    blank, skipped, found = 0, 0, False
    for number, line in TextFile(path):
        if text := line.strip():
            skipped, found = blank, True
            yield Example(text, where=f"{path}, line {number}", row={"text": text})
        else:
            blank += 1
    if not found:
        raise MinibertError(f"{path} is empty.")
    if skipped:
        log.warning(f"{path}: skipped {skipped} blank line(s), which get no result.")


def table_examples(
    table: Table, columns: Columns, needed: Collection[str], optional: Collection[str] = ()
) -> Iterator[Example]:
    layout = find_layout(table, set(needed), set(optional), columns)
    width = len(layout.names)
    names = [n if layout.names.count(n) == 1 else f"{n} {i}" for i, n in enumerate(layout.names, 1)]
    for row in itertools.islice(table, layout.skip, None):
        if row.cells == layout.header and not table.has_keys:
            log.warning(f"{row.where}: skipping a repeat of the header.")
            continue
        if any(row.cells[width:]):
            raise MinibertError(
                f"{row.where} has {len(row.cells)} cells where the table has {width}; put quotes "
                "around a cell that holds the delimiter."
            )
        cells = row.cells + [""] * (width - len(row.cells))
        found: dict[str, Any] = {}
        for role, at in layout.roles.items():
            values = [cells[i] for i in at]
            if "" in values and (role in needed or role == "pair"):
                raise MinibertError(
                    f"{row.where} has no {role} in {layout.names[at[values.index('')]]!r}; fill "
                    "it in, or remove the row."
                )
            found[role] = values[0] if len(values) == 1 else values
        if isinstance(choices := found.get("choices"), dict):  # {"A": "blue", "B": "green"}
            if [*choices] != [chr(ord("A") + i) for i in range(len(choices))]:
                raise MinibertError(f"{row.where}: give the choices as a list.")
            found["choices"] = [*choices.values()]
        if isinstance(found["text"], list):
            found["words"] = [str(word) for word in found["text"]]
            found["text"] = " ".join(found["words"])
        if not all(isinstance(found.get(role, ""), str) for role in ("text", "pair")):
            raise MinibertError(f"{row.where} holds a JSON object or list where text should be.")
        yield Example(**found, where=row.where, row=dict(zip(names, cells)))


def with_numeric_labels(examples: Sequence[Example], semicolons: bool = False) -> list[Example]:
    """Read the labels as numbers. The column as a whole says what a comma means."""
    texts = [unicodedata.normalize("NFKC", str(example.label)) for example in examples]
    texts = [re.sub(r"\s", "", text).replace("−", "-").lstrip("'") for text in texts]
    grouped = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234: a thousand or so, or about one?
    marks = {m[1] for t in texts if not grouped.fullmatch(t) and (m := re.search(r"([.,])\d+$", t))}
    decimal_comma = marks == {","} or (semicolons and not marks)
    numeric = []
    for example, text in zip(examples, texts):
        if grouped.fullmatch(text) and ("," in text) != decimal_comma and ("," in text or marks):
            raise MinibertError(
                f"{example.where}: the label {text} can be read in two ways; write numbers with a "
                "decimal point and no thousands separator."
            )
        try:
            number = float(text.replace(",", ".") if decimal_comma else text)
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise MinibertError(f"{example.where}: the label {quoted(example.label)} is no number.")
        numeric.append(replace(example, label=number))
    return numeric


def with_lists(example: Example) -> Example:
    """pandas and datasets write a list into a cell as ['Ann', 'left'], or as ['Ann' 'left']."""

    def parsed(cell: Any) -> Any:
        if isinstance(cell, str) and re.fullmatch(rf"\[(?:{_STRING}[,\s]*)+\]", cell):
            return [ast.literal_eval(item) for item in re.findall(_STRING, cell)]
        return cell

    try:
        words, label = parsed(example.text), parsed(example.label)
    except (SyntaxError, ValueError):
        raise MinibertError(f"{example.where} holds a list that cannot be read.") from None
    if isinstance(words, list):
        example = replace(example, text=" ".join(words), words=words)
    return replace(example, label=label)


def _is_table(path: Path) -> bool:
    if path.suffix.lower() in TABLE_SUFFIXES:
        return True
    lines = list(itertools.islice((line for _, line in TextFile(path) if line.strip()), 20))
    return bool(lines) and all("\t" in line.strip() for line in lines)
