"""Read one sheet of an Excel workbook."""

import itertools
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from minibert.data.names import Columns, name_key
from minibert.data.unpacking import require_small
from minibert.messages import MinibertError, listed, log, quoted

_MOST_ROWS = 2**20  # Excel's own limit
_CONTROL_CODE = re.compile(r"_x00[01][\dA-Fa-f]_")  # as Excel stores a carriage return, _x000D_


def sheet_rows(path: Path, name: str) -> Iterator[tuple[int, list[Any]]]:
    with _sheets(path) as sheets:
        yield from enumerate(_rows(path, sheets[name]), 1)


def choose_sheet(path: Path, columns: Columns | None, known: Collection[str]) -> str:
    """The sheet that the user named; else the first, unless another looks more like the table."""
    with _sheets(path) as sheets:
        if wanted := str((columns or {}).get("sheet", "")):
            numbered = {str(number): name for number, name in enumerate(sheets, 1)}
            spellings = numbered | {name.strip().casefold(): name for name in sheets}
            if wanted.strip().casefold() not in spellings:
                raise MinibertError(
                    f"{path} has no sheet {quoted(wanted)}; give --sheet one of {listed(sheets)}."
                )
            return spellings[wanted.strip().casefold()]
        tops = {
            name: top
            for name, sheet in sheets.items()
            if sheet.sheet_state == "visible"
            and (top := list(itertools.islice(filter(any, _rows(path, sheet)), 200)))
        }
    if not tops:
        raise MinibertError(f"{path} is empty.")

    def names_in_header(sheet: str) -> int:
        return min(2, max(sum(name_key(c) in known for c in row if c) for row in tops[sheet][:20]))

    first, *others = tops
    for other in others if names_in_header(first) < 2 else ():
        if names_in_header(other) > names_in_header(first) or len(tops[other]) > len(tops[first]):
            remedy = "name it with --sheet" if columns is not None else "save it on its own"
            raise MinibertError(
                f"{path}: cannot tell which sheet holds the table, among {listed(tops)}; {remedy}."
            )
    if others:
        log.warning(f"{path}: reading the sheet {first!r} and not {listed(others)}.")
    return first


@contextmanager
def _sheets(path: Path) -> Iterator[dict[str, Any]]:
    import openpyxl

    try:
        with path.open("rb") as file:
            # zipfile gives no more of a part than the size that the archive declares for it.
            require_small(path, sum(part.file_size for part in zipfile.ZipFile(file).infolist()))
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            yield {sheet.title: sheet for sheet in book.worksheets}
    except MinibertError:
        raise
    except (zipfile.BadZipFile, zlib.error, LookupError, ValueError, SyntaxError) as error:
        raise MinibertError(f"{path} is not a whole Excel workbook ({error}).") from None


def _rows(path: Path, sheet: Any) -> Iterator[list[Any]]:
    from openpyxl.utils.escape import unescape

    def plain(cell: Any) -> Any:
        return _CONTROL_CODE.sub(lambda m: unescape(m[0]), cell) if isinstance(cell, str) else cell

    sheet.reset_dimensions()  # some writers record too small a size
    size = 0
    for number, row in enumerate(sheet.values, 1):
        if number > _MOST_ROWS:
            raise MinibertError(f"{path} has over {_MOST_ROWS:,} rows; save it as CSV.")
        # A text is stored once, however many cells hold it, and an empty cell not at all.
        size += len(row) + sum(len(cell) for cell in filter(None, row) if isinstance(cell, str))
        require_small(path, size)
        yield [cell and plain(cell) for cell in row]
