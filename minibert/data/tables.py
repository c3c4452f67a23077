"""One view of every kind of table: CSV, TSV, Excel, JSON and JSON Lines."""

import json
import math
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from minibert.data.delimited import Delimited
from minibert.data.text_files import TextFile, parse_json, require_file
from minibert.messages import MinibertError, listed, log

Cell = str | list[Any] | dict[str, Any]  # only JSON has more than text
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", *JSON_SUFFIXES)


@dataclass(frozen=True)
class Row:
    where: str  # the file and the line, for messages
    cells: list[Cell]


@dataclass(frozen=True)
class Table:
    path: Path
    _rows: Callable[[], Iterable[tuple[int, list[Any]]]]
    unit: str = "line"
    has_keys: bool = False  # the first row is known to hold the names
    semicolons: bool = False  # so a comma in a number is a decimal comma

    def __iter__(self) -> Iterator[Row]:
        """Every row that is not blank, with titles and the header."""
        for number, values in self._rows():
            cells = [as_cell(value) for value in values]
            if any(cells):
                yield Row(f"{self.path}, {self.unit} {number}", cells)


def open_table(path: Path) -> Table:
    if path.suffix.lower() == ".xlsx":
        return _open_workbook(path)
    file = TextFile(path)
    if path.suffix.lower() in JSON_SUFFIXES:
        return _open_json(file)
    rows = Delimited(file)
    return Table(path, lambda: rows, semicolons=rows.delimiter == ";")


def as_cell(value: Any) -> Cell:
    if isinstance(value, list | dict):
        return value
    if isinstance(value, float) and not math.isfinite(value):  # how pandas writes a missing one
        return ""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else str(value).strip().strip("\u200b")


def is_json_lines(file: TextFile) -> bool:
    """Does the first line hold a whole object, with more lines to come?"""
    lines = (line.strip() for _, line in file if line.strip())
    first = next(lines, "")
    if file.path.suffix.lower() != ".json":
        return not first.startswith("[")
    try:
        return isinstance(json.loads(first), dict) and any(lines)
    except (ValueError, RecursionError):
        return False


def _open_json(file: TextFile) -> Table:
    document = None if is_json_lines(file) else file.json()
    if isinstance(document, dict):  # {"data": [...]}, or a single record
        lists = [v for v in document.values() if isinstance(v, list) and v and type(v[0]) is dict]
        document = lists[0] if len(lists) == 1 else _records_in(document)
    unit = "line" if document is None else "record"

    def records() -> Iterator[tuple[int, dict[str, Any]]]:
        lines = ((n, parse_json(line, file.path, n)) for n, line in file if line.strip())
        listing = document if isinstance(document, list) else [document]
        for number, record in lines if document is None else enumerate(listing, 1):
            if isinstance(record, str):
                record = {"text": record}
            if not isinstance(record, dict) or not any(map(as_cell, record.values())):
                raise MinibertError(
                    f'{file.path}, {unit} {number} should be an object such as {{"text": "..."}}.'
                )
            yield number, record

    def rows() -> Iterator[tuple[int, list[Any]]]:
        yield 1, keys
        yield from ((n, [record.get(key) for key in keys]) for n, record in records())

    keys = list(dict.fromkeys(key for _, record in records() for key in record))
    return Table(file.path, rows, unit, has_keys=True)


def _records_in(document: dict[str, Any]) -> list[dict[str, Any]]:
    """Lists of one length are columns, unless they are one sentence's words and tags."""
    lengths = {len(value) if isinstance(value, list) else 0 for value in document.values()}
    if len(lengths) != 1 or 0 in lengths or {"tokens", "words"} & document.keys():
        return [document]
    return [dict(zip(document, row)) for row in zip(*document.values())]


def _open_workbook(path: Path) -> Table:
    import openpyxl

    def sheet_rows(name: str | None) -> Iterator[Any]:
        """A sheet's numbered rows; without a name, the names of the sheets that hold anything."""
        try:
            with path.open("rb") as file:
                book = openpyxl.load_workbook(file, read_only=True, data_only=True)
                for sheet in book.worksheets:
                    sheet.reset_dimensions()  # some writers record too small a size
                    if sheet.title == name:
                        yield from enumerate(map(list, sheet.values), 1)
                    elif name is None and any(any(row) for row in sheet.values):
                        yield sheet.title
        except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError) as error:
            raise MinibertError(f"{path} is not a whole Excel workbook ({error}).") from None

    require_file(path)
    names = list(sheet_rows(None))
    if len(names) > 1:
        log.warning(f"{path}: reading the sheet {names[0]!r} and not {listed(names[1:])}.")
    return Table(path, lambda: sheet_rows(names[0]) if names else [], "row")
