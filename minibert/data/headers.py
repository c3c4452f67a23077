"""Find a table's header among its first rows, or that it has none."""

import re
from collections.abc import Collection, Mapping

from minibert.data.cells import NUMBER, as_mark
from minibert.data.contents import could_be_text, is_prose, is_varied
from minibert.data.names import USUAL_NAMES, name_key
from minibert.data.tables import Cell, Row
from minibert.messages import MinibertError, listed

_YEAR = re.compile(r"(19|20)\d\d")


def find_start(rows: list[Row], known: Collection[str], given: Collection[str]) -> tuple[int, bool]:
    """The first row that is no title, and whether it has a name that we know or were `given`."""
    if has_pandas_names(rows):
        return 0, True
    known = {*known, *given}
    filled = [sum(map(bool, row.cells)) for row in rows]
    usual = sorted(filled)[len(filled) // 2]
    hits = [sum(name_key(cell) in known for cell in row.cells) for row in rows[:20]]
    for at, count in enumerate(hits):
        if count and filled[at] >= min(usual, 2) and count >= max(hits[at : at + 3]):
            # A label called "question" or "review" recurs further down; a name does not.
            later = [row.cells for row in rows[at + 1 :] if row.cells != rows[at].cells]
            named = count > 1 or any(name_key(cell) in given for cell in rows[at].cells)
            if any(
                name_key(cell) in known and all(cell not in cells[i : i + 1] for cells in later)
                for i, cell in enumerate(rows[at].cells)
            ) and (named or not any(map(is_prose, rows[at].cells))):
                return at, True
        # A full row is data or the header, unless it is a remark above a plainer header.
        plainer = any(n + row.after_blank > 1 for n, row in zip(hits[at:], rows[at : at + 5]))
        if filled[at] >= usual and not plainer and not str(rows[at].cells[0]).startswith("# "):
            break
    at = next(at for at, count in enumerate(filled) if count >= min(usual, 2))
    # A lone "text" is no title but the header of one column, whose texts hold the delimiter.
    above = rows[at - 1].cells if at and not rows[at].after_blank else []
    if len(above) == 1 and name_key(above[0]) in USUAL_NAMES["text"].split():
        return at - 1, True
    return at, False


def has_pandas_names(rows: list[Row]) -> bool:
    """pandas calls columns that have no names 0, 1, ..., and its index nothing."""
    names = rows[0].cells[not rows[0].cells[0] :]
    below = [str(cell) for row in rows[1:] for cell in row.cells]
    return names == [str(i) for i in range(len(names))] and could_be_text(below)


def has_row_names(header: list[Cell], body: list[Row]) -> bool:
    """R's write.table numbers each row in a cell that has none above it in the header."""
    numbers = {str(row.cells[0]) for row in body if str(row.cells[0]).isdecimal()}
    return len(numbers) == len(body) > 1 and all(
        len(row.cells) == len(header) + 1
        and row.cells[-1]
        and not any(map(row.goes_on_at, range(len(row.cells))))
        for row in body
    )


def opens_with_names(body: list[Row], roles: Mapping[str, list[int]]) -> bool:
    """Is the first row a header with names that we do not know, or already data?"""

    def column(at: int) -> list[str]:
        return ["".join(map(str, row.cells[at : at + 1])) for row in body]

    first, *others = column(roles.get("label", roles["text"])[0])
    text, *texts = column(roles["text"][0])
    placed = {i for at in roles.values() for i in at}
    if len(roles.get("label", ())) > 1:
        return bool(first) and as_mark(first) is None
    if not first or first in others or not others:
        return False
    if NUMBER.fullmatch(first):  # a year may head a column of other numbers: Product,2025
        years = sum(bool(_YEAR.fullmatch(label)) for label in others)
        if not _YEAR.fullmatch(first) or years > len(others) / 2 or is_prose(text):
            return False
    elif any(_heads_numbers(column(i)) for i in range(len(body[0].cells)) if i not in placed):
        return True
    elif "label" in roles:
        is_name = name_key(first) in USUAL_NAMES["label"].split()
        if is_name or all(NUMBER.fullmatch(label) for label in others if label):
            return True
        asks = text.endswith("?") and not any(x.endswith("?") for x in texts)  # as a form does
        if any(map(is_prose, body[0].cells)) and (not asks or is_varied(others)):
            return False
    else:  # only the texts to go by: is the first one short, or named like one, among sentences?
        is_name = not is_prose(first) or first.lower().split()[-1] in USUAL_NAMES["text"].split()
        if not is_name or sum(map(is_prose, others)) <= len(others) / 2:
            return False
    raise MinibertError(
        f"{body[0].where}: cannot tell whether {listed(body[0].cells)} is a header; if so, give "
        "the column's name with --text-column, and if not, add a header that names it text."
    )


def _heads_numbers(column: list[str]) -> bool:
    """Is it a word above numbers or dates, as a form's Timestamp is?"""
    name, *cells = column
    is_word = len(name) > 3 and name.replace(" ", "").isalpha()
    return is_word and len(cells) > 1 and all(cell[:1].isdecimal() for cell in cells)
