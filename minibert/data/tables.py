"""One view of every kind of table: CSV, TSV, Excel, Parquet, JSON and JSON Lines."""

import json
import math
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from minibert.data.delimited import Delimited
from minibert.data.names import KNOWN_NAMES, Columns, name_key, named_columns
from minibert.data.parquet import parquet_rows
from minibert.data.text_files import LONGEST_LINE, TextFile, parse_json, require_file, too_long
from minibert.data.unpacking import kind_of
from minibert.data.workbooks import choose_sheet, sheet_rows
from minibert.messages import MinibertError

Cell = str | list[Any] | dict[str, Any]  # only JSON and Parquet have more than text
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet", *JSON_SUFFIXES)
_AS_RECORDS = 'in pandas, name the columns and save with to_json(orient="records")'


@dataclass(frozen=True)
class Row:
    where: str  # the file and the line, for messages
    cells: list[Cell]
    values: list[Any]  # the cells before their spaces were stripped
    after_blank: bool

    def goes_on_at(self, index: int) -> bool:
        """Does that cell open with a space, as the rest of a sentence does after a comma?"""
        return any(self.cells[index : index + 1]) and str(self.values[index]).startswith(" ")


@dataclass(frozen=True)
class Table:
    path: Path
    _rows: Callable[[], Iterable[tuple[int, list[Any]]]]
    unit: str = "line"
    has_keys: bool = False  # the first row is known to hold the names
    semicolons: bool = False  # so a comma in a number is a decimal comma

    def __iter__(self) -> Iterator[Row]:
        """Every row that is not blank, with titles and the header."""
        after_blank = False
        for number, values in self._rows():
            cells, where = [as_cell(v) for v in values], f"{self.path}, {self.unit} {number}"
            if any(len(str(cell)) > LONGEST_LINE for cell in cells):
                raise too_long(where)
            if any(cells):
                yield Row(where, cells, values, after_blank)
            after_blank = not any(cells)


def open_table(
    source: Path | TextFile, columns: Columns | None = None, known: Collection[str] = KNOWN_NAMES
) -> Table:
    """Of a workbook, the sheet is the one in `columns`, or one whose header has `known` names."""
    if isinstance(source, TextFile):
        return _open_text(source)
    require_file(path := source)
    if path.suffix.lower() == ".xlsx":
        given = {name_key(name) for some in named_columns(columns or {}).values() for name in some}
        sheet = choose_sheet(path, columns, {*known, *given})
        return Table(path, lambda: sheet_rows(path, sheet), "row")
    if path.suffix.lower() == ".parquet":
        return Table(path, lambda: parquet_rows(path), "row", has_keys=True)
    return _open_text(TextFile(path, columns))


def _open_text(file: TextFile) -> Table:
    if kind_of(file.path) in JSON_SUFFIXES:
        return _open_json(file)
    rows = Delimited(file)
    return Table(file.path, lambda: rows, semicolons=rows.delimiter == ";")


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
    start = file.text(LONGEST_LINE + 1000).lstrip()  # a whole document may be one longer line
    if kind_of(file.path) != ".json":
        return not start.startswith("[")
    first, _, rest = start.partition("\n")
    try:
        return bool(rest.strip()) and isinstance(json.loads(first), dict)
    except (ValueError, RecursionError):
        return False


def _open_json(file: TextFile) -> Table:
    document = None if is_json_lines(file) else file.json()
    if isinstance(document, dict):
        document = _from_pandas(document, file.path)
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
                hint = f"; {_AS_RECORDS}" * isinstance(record, list)
                raise MinibertError(
                    f'{file.path}, {unit} {number} should be an object such as {{"text": "..."}}'
                    f"{hint}."
                )
            if isinstance(asked := record.get("question"), dict) and "stem" in asked:  # as in ARC
                record = record | asked | {"question": asked["stem"]}
            yield number, record

    def rows() -> Iterator[tuple[int, list[Any]]]:
        yield 1, keys
        yield from ((n, [record.get(key) for key in keys]) for n, record in records())

    keys = list(dict.fromkeys(key for _, record in records() for key in record))
    return Table(file.path, rows, unit, has_keys=True)


def _from_pandas(document: dict[str, Any], path: Path) -> Any:
    """The records that `to_json` wrote with the orient split, columns or index; or the document."""
    match document:
        case {"columns": list(names), "data": list(rows)} if all(
            isinstance(row, list) and len(row) == len(names) for row in rows
        ):
            return [dict(zip(map(str, names), row)) for row in rows]
    inner = [*document.values()]
    alike = all(type(x) is dict and x and x.keys() == inner[0].keys() for x in inner)
    if not (inner and alike) or "stem" in inner[0]:  # the last is one question of ARC's
        return document
    by_row, by_column = (all(map(str.isdecimal, keys)) for keys in (document, inner[0]))
    if by_row == by_column:
        raise MinibertError(f"{path}: cannot tell its rows from its columns; {_AS_RECORDS}.")
    return inner if by_row else [{k: x[row] for k, x in document.items()} for row in inner[0]]


def _records_in(document: dict[str, Any]) -> list[dict[str, Any]]:
    """Lists of one length are columns, unless they are one sentence's words and tags."""
    lengths = {len(value) if isinstance(value, list) else 0 for value in document.values()}
    if len(lengths) != 1 or 0 in lengths or {"tokens", "words"} & document.keys():
        return [document]
    return [dict(zip(document, row)) for row in zip(*document.values())]
