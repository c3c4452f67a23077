"""Read texts and their labels: from a table, plain lines, fastText's lines, or a folder a class."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from minibert.data.columns import Columns, Roles
from minibert.data.delimited import R_HEADER
from minibert.data.documents import text_files_in
from minibert.data.examples import Example, table_examples
from minibert.data.names import named_columns
from minibert.data.tables import TABLE_SUFFIXES, open_table
from minibert.data.text_files import LONGEST_LINE, TextFile, too_long
from minibert.data.unpacking import kind_of
from minibert.messages import MinibertError, listed, log, quoted

_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*", re.IGNORECASE)


def read_examples(source: Path | TextFile, columns: Columns, wanted: Roles) -> Iterator[Example]:
    labelled = "label" in wanted.needed
    plain = set(wanted.needed) <= {"text", "label"} and not named_columns(columns)
    if isinstance(source, Path) and plain:
        if source.is_dir():
            return _read_folder(source, columns, labelled)
        if kind_of(source) not in TABLE_SUFFIXES:
            source = TextFile(source, columns)
    if isinstance(source, TextFile) and plain and kind_of(source.path) not in TABLE_SUFFIXES:
        lines = list(itertools.islice((line for _, line in source if line.strip()), 20))
        if sum(bool(_FASTTEXT_LABEL.search(line)) for line in lines) > len(lines) / 2:
            return _read_fasttext(source, labelled)
        if not labelled and not _has_columns(lines):
            return _read_lines(source)
    return table_examples(open_table(source, columns), columns, wanted)


def _has_columns(lines: list[str]) -> bool:
    """Are there tabs on every line, but for those of a title? Or did R write a table?"""
    if len(lines) > 1 and R_HEADER.fullmatch(lines[0]) and all(x[0] == '"' for x in lines):
        return True
    tabbed = ["\t" in line.strip() for line in lines]
    title = tabbed.index(True) if any(tabbed) else len(tabbed)
    return title < len(tabbed) / 2 and all(tabbed[title:])


def _read_lines(file: TextFile) -> Iterator[Example]:
    """A text a line."""
    blank, skipped, found = 0, 0, False
    for number, line in file:
        if text := line.strip():
            skipped, found = blank, True
            yield Example(text, where=f"{file.path}, line {number}", row={"text": text})
        else:
            blank += 1
    if not found:
        raise MinibertError(f"{file.path} is empty.")
    if skipped:
        log.warning(f"{file.path}: skipped {skipped} blank line(s), which get no result.")


def _read_fasttext(file: TextFile, labelled: bool) -> Iterator[Example]:
    """A text a line, with each of its labels as a word such as __label__good."""
    for number, line in ((number, line) for number, line in file if line.strip()):
        labels, text = _FASTTEXT_LABEL.findall(line), _FASTTEXT_LABEL.sub("", line).strip()
        where, label = f"{file.path}, line {number}", labels[0] if len(labels) == 1 else labels
        if not text or (labelled and not labels):
            raise MinibertError(
                f"{where} has no {'__label__' if text else 'text'}; fill it in, or remove the line."
            )
        row = {"text": text, "label": label}
        yield Example(text, label=label if labelled else None, where=where, row=row)


def _read_folder(folder: Path, columns: Columns, labelled: bool) -> Iterator[Example]:
    """A text a file, in a folder that is named for its class."""
    files = [file.relative_to(folder) for file in text_files_in(folder)]
    if labelled:
        if deep := [file for file in files if len(file.parts) > 2]:
            raise MinibertError(
                f"{folder / deep[0].parts[0]} holds folders, where a class's folder holds texts; "
                "give the folder that has a folder for each class."
            )
        # IMDb's reviews come with unlabelled ones in "unsup".
        classless = {f for f in files if len(f.parts) == 1 or f.parts[0] == "unsup"}
        if len(classless) == len(files):
            raise MinibertError(
                f"{folder} has no folder of texts for each class; make those, or name a file."
            )
        if classless:
            names = sorted({file.parts[0] for file in classless})
            log.warning(f"{folder}: leaving out {listed(names, 3)}, for want of a class.")
        files = [file for file in files if file not in classless]
    for file in files:
        text = TextFile(folder / file, columns).text(LONGEST_LINE + 1)
        if len(text) > LONGEST_LINE:
            raise too_long(str(folder / file))
        if not (text := text.strip()):
            raise MinibertError(f"{folder}: {quoted(file.as_posix())} is empty; remove it.")
        label, row = file.parts[0] if labelled else None, {"file": file.as_posix(), "text": text}
        yield Example(text, label=label, where=str(folder / file), row=row)
