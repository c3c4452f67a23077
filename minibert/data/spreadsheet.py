"""Write rows as CSV, TSV or Excel, so that a spreadsheet shows text as text."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from minibert.data.files import atomic
from minibert.messages import MinibertError, printable

_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")


def write_table(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    """The first row's keys are the header."""
    kind = path.suffix.lower()
    if kind not in (".csv", ".tsv", ".xlsx"):
        raise MinibertError(f"{path}: a table's name must end in .csv, .tsv or .xlsx.")
    with atomic(path) as scratch:
        if kind == ".xlsx":
            _write_workbook(scratch, lines_of(rows))
        else:  # without the byte-order mark, Excel does not read UTF-8
            with scratch.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
                writer = csv.writer(file, delimiter="," if kind == ".csv" else "\t")
                writer.writerows(map(defused, line) for line in lines_of(rows))


def lines_of(rows: Iterable[Mapping[str, Any]]) -> Iterator[list[Any]]:
    """The header, then each row's cells."""
    for index, row in enumerate(rows):
        if index == 0:
            yield list(row)
        yield [
            json.dumps(cell, ensure_ascii=False, default=str)
            if isinstance(cell, list | dict)
            else cell
            for cell in row.values()
        ]


def defused(cell: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if risky and not _NUMBER.fullmatch(cell) else cell


def _write_workbook(path: Path, lines: Iterable[list[Any]]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    def as_text(value: str) -> Any:
        if len(value) > 32_767:
            raise MinibertError("A text is too long for a cell in Excel; write a .csv instead.")
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(lambda m: printable(m[0]), value))
        cell.data_type = "s"
        return cell

    book = Workbook(write_only=True)
    sheet = book.create_sheet()
    for line in lines:
        sheet.append([as_text(cell) if isinstance(cell, str) else cell for cell in line])
    book.save(path)
