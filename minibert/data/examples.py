"""The one record that every reader produces, and reading it from a table."""

import itertools
import math
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from minibert.data.cells import as_dict, as_list, as_mark
from minibert.data.columns import Columns, Layout, Roles, find_layout
from minibert.data.tables import Row, Table
from minibert.messages import MinibertError, log, quoted

_EXCEL_ERRORS = ("#N/A", "#VALUE!", "#REF!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!")


@dataclass(frozen=True, slots=True)
class Example:
    """One case to learn from, or to predict.

    classify, regress   text, perhaps a pair; the label is a class or a number
                        (classify also takes a list of the labels that apply)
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


def table_examples(table: Table, columns: Columns, wanted: Roles) -> Iterator[Example]:
    layout = find_layout(table, wanted, columns)
    for _, example in rows_with_examples(table, layout, wanted):
        yield example


def rows_with_examples(
    table: Table, layout: Layout, wanted: Roles
) -> Iterator[tuple[Row, Example]]:
    width = len(layout.names)
    names = [n if layout.names.count(n) == 1 else f"{n} {i}" for i, n in enumerate(layout.names, 1)]
    several = wanted.several_labels and len(layout.roles["label"]) > 1
    # A delimiter at the header's end makes a column without a name, for a text to spill into.
    named = [i for i, name in enumerate(layout.header or ()) if name]
    last = max(named + [i for at in layout.roles.values() for i in at])
    may_spill = bool(named) and table.unit == "line"
    for row in itertools.islice(table, layout.skip, None):
        if row.cells == layout.header and not table.has_keys:
            log.warning(f"{row.where}: skipping a repeat of the header.")
            continue
        if (spills := may_spill and row.goes_on_at(last + 1)) or any(row.cells[width:]):
            raise MinibertError(
                f"{row.where} has {len(row.cells)} cells where the table has "
                f"{last + 1 if spills else width}; put quotes around a cell that holds the "
                "delimiter."
            )
        cells = row.cells + [""] * (width - len(row.cells))
        found: dict[str, Any] = {}
        for role, at in layout.roles.items():
            values = [cells[i] for i in at]
            if role == "label" and "label" in wanted.needed:
                _require_no_error(values, row.where)
            if role == "label" and several and layout.label_cells != "marks":
                filled = {names[i]: cells[i] for i in at if cells[i]}
                ticks = layout.label_cells == "ticks"
                found[role] = marked(filled, row.where) if ticks else [*filled.values()]
                continue
            if "" in values and (role in wanted.needed or role == "pair"):
                may_be_list = wanted.several_labels and role == "label" and len(at) == 1
                hint = " (with [] if no label applies)" * may_be_list
                raise MinibertError(
                    f"{row.where} has no {role} in {layout.names[at[values.index('')]]!r}; fill "
                    f"it in{hint}, or remove the row."
                )
            found[role] = values[0] if len(values) == 1 else values
        if several and layout.label_cells == "marks":
            found["label"] = marked({names[i]: cells[i] for i in layout.roles["label"]}, row.where)
        if "choices" in found:
            found |= _choices(as_list(as_dict(found["choices"])), found.get("label"), row.where)
        if isinstance(found["text"], list):
            found["words"] = [str(word) for word in found["text"]]
            found["text"] = " ".join(found["words"])
        if not all(isinstance(found.get(role, ""), str) for role in ("text", "pair")):
            raise MinibertError(f"{row.where} holds a JSON object or list where text should be.")
        yield row, Example(**found, where=row.where, row=dict(zip(names, cells)))


def _require_no_error(labels: list[Any], where: str) -> None:
    if errors := [label for label in labels if label in _EXCEL_ERRORS]:
        raise MinibertError(
            f"{where} has a spreadsheet's error, {errors[0]}, for a label; fill it in, or remove "
            "the row."
        )


def marked(marks: Mapping[str, Any], where: str) -> list[str]:
    """The labels that apply, from a yes or a no for each."""
    for label, mark in marks.items():
        if as_mark(mark) is None:
            raise MinibertError(
                f"{where} has {quoted(mark)} for the label {quoted(label)}; write 1 or 0, or "
                "name the labels' columns with --label-column."
            )
    return [label for label, mark in marks.items() if as_mark(mark)]


def _choices(choices: Any, label: Any, where: str) -> dict[str, Any]:
    """Choices may have keys of their own. A label that is one of those becomes a letter."""
    try:
        if isinstance(choices, dict) and "text" in choices:  # as `datasets` has ARC
            choices = dict(zip(choices["label"], choices["text"], strict=True))
        elif isinstance(choices, list) and any(isinstance(choice, dict) for choice in choices):
            choices = {choice["label"]: choice["text"] for choice in choices}
    except (KeyError, TypeError, ValueError):
        raise MinibertError(f"{where}: give the choices as a list of texts.") from None
    if not isinstance(choices, dict):
        return {"choices": choices}
    keys = [str(key).casefold() for key in choices]
    if str(label).casefold() in keys:
        label = chr(ord("A") + keys.index(str(label).casefold()))
    return {"choices": [*choices.values()], "label": label}


def with_numeric_labels(examples: Sequence[Example], semicolons: bool = False) -> list[Example]:
    """Read the labels as numbers. The column as a whole says what a comma means."""
    texts = [unicodedata.normalize("NFKC", str(example.label)) for example in examples]
    texts = [re.sub(r"\s", "", text).replace("−", "-").lstrip("'") for text in texts]
    grouped = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234: a thousand or so, or about one?
    marks = {m[1] for t in texts if not grouped.fullmatch(t) and (m := re.search(r"([.,])\d+$", t))}
    decimal_comma = marks == {","} or (semicolons and not marks)
    # Whoever writes 899 without decimals would write 1.25 without its last zero.
    padded = any(map(str.isdecimal, texts)) and any(re.search(r"\.\d\d0$", t) for t in texts)
    plain_point = marks == {"."} or not (marks or semicolons or padded)
    numeric = []
    for example, text in zip(examples, texts):
        if grouped.fullmatch(text) and not (decimal_comma if "," in text else plain_point):
            whole, point = re.sub("[.,]", "", text), "," if marks == {","} else "."
            raise MinibertError(
                f"{example.where}: the label {text} can be read in two ways; write numbers with no "
                f"thousands separator, as {whole}, or else write {whole[:-3]}{point}{whole[-3:]}0."
            )
        if both := re.fullmatch(r"[-+]?\d{1,3}([.,])\d{3}(?:\1\d{3})*(?!\1)[.,]\d+", text):
            text = text.replace(both[1], "").replace(",", ".")  # 1,200.5 and 1.200,5 are plain
        try:
            number = float(text.replace(",", ".") if decimal_comma else text)
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise MinibertError(f"{example.where}: the label {quoted(example.label)} is no number.")
        numeric.append(replace(example, label=number))
    return numeric
