"""Find a table's layout: where its data starts, and the columns of the text and the label."""

import itertools
from collections import Counter
from dataclasses import dataclass

from minibert.data import contents, headers
from minibert.data.names import KNOWN_NAMES, USUAL_NAMES, Columns, name_key, named_columns
from minibert.data.roles import Roles, RoleSearch
from minibert.data.tables import Cell, Row, Table
from minibert.messages import MinibertError, listed, log, quoted

__all__ = ["Columns", "Layout", "Roles", "find_layout"]


@dataclass(frozen=True)
class Layout:
    skip: int  # the rows before the data: titles and the header
    header: list[Cell] | None
    names: list[str]  # of every column
    roles: dict[str, list[int]]
    label_cells: str  # what several label columns hold: "marks", "ticks" (1 or nothing) or "names"


def find_layout(table: Table, wanted: Roles, columns: Columns) -> Layout:
    """Place each needed role, and the optional ones that are there."""
    rows, given = list(itertools.islice(table, 200)), named_columns(columns)
    if not rows:
        raise MinibertError(f"{table.path} is empty.")
    if unknown := set(given) - set(USUAL_NAMES):
        raise MinibertError(f"Columns can be named for {listed(USUAL_NAMES)}, not {unknown}.")
    known = KNOWN_NAMES | {name for names in wanted.names.values() for name in names.split()}
    spelled = (part for names in given.values() for n in names for part in [n, *n.split(",")])
    keys = {name_key(name) for name in spelled if not name.isdigit()}
    at, is_header = (0, True) if table.has_keys else headers.find_start(rows, known, keys)
    header, body = (rows[at].cells, rows[at + 1 :]) if is_header else (None, rows[at:])
    if not body:
        raise MinibertError(f"{table.path} has a header but no rows.")
    if header and headers.has_row_names(header, body):
        header = ["", *header]
    # A column called 1 would be taken for the first.
    named = header if table.has_keys or not headers.has_pandas_names(rows) else None
    width = len(header) if header else Counter(len(r.cells) for r in body).most_common(1)[0][0]
    names = [str(named[i]) if named and named[i] else f"column {i + 1}" for i in range(width)]
    cells = [[str(r.cells[i]) if i < len(r.cells) else "" for r in body] for i in range(width)]

    search = RoleSearch(rows[at].where, wanted, names, cells, has_header=bool(header))
    search.place_given(given)
    if header:
        search.place_by_name()
    guessed = search.place_by_content()
    roles = search.roles
    if missing := sorted(set(wanted.needed) - roles.keys()):
        raise search.cannot_tell(missing[0], search.candidates(missing[0]))
    if not header and headers.opens_with_names(body, roles):
        header = rows[at].cells
        names = [str(cell) for cell in header] + names[len(header) :]
    if not header and not given and {*wanted.needed} == {"text"} and _is_split_prose(body, cells):
        raise MinibertError(
            f"{body[0].where}: cannot tell whether the commas part columns or belong to the texts; "
            "give --text-column, or for a text a line, end the file's name in .txt."
        )
    if {"text", "pair"} <= guessed:
        search.require_a_pair(names, bool(header))
    for row in rows[:at]:
        log.warning(f"{row.where}: taking {quoted(next(filter(None, row.cells)))} for a title.")
    placed = (f"{role} from {listed(names[i] for i in roles[role])}" for role in roles)
    log.info(f"{table.path}: {', '.join(placed)}.")
    return Layout(at + (header is not None), header, names, roles, search.label_cells())


def _is_split_prose(body: list[Row], cells: list[list[str]]) -> bool:
    """A space follows each comma, and what it parts is words that are neither ids nor labels."""
    spaced = all(row.goes_on_at(i) for row in body for i in range(1, len(row.cells)))
    ids = any(all(any(map(str.isdigit, x)) and " " not in x for x in some) for some in cells)
    return len(cells) > 1 and spaced and not ids and all(map(contents.is_varied, cells))
