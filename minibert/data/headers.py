"""Find a table's header among its first rows, or that it has none."""

from collections.abc import Collection, Mapping

from minibert.data.cells import NUMBER, as_mark
from minibert.data.contents import is_prose
from minibert.data.names import USUAL_NAMES, name_key
from minibert.data.tables import Row
from minibert.messages import MinibertError, listed


def find_start(rows: list[Row], known: Collection[str]) -> tuple[int, bool]:
    """The first row that is no title, and whether it names a column that we know."""
    filled = [sum(map(bool, row.cells)) for row in rows]
    usual = sorted(filled)[len(filled) // 2]
    hits = [sum(name_key(cell) in known for cell in row.cells) for row in rows[:20]]
    for at, count in enumerate(hits):
        if count and filled[at] >= min(usual, 2) and count >= max(hits[at : at + 3]):
            # A label called "question" or "review" recurs further down; a name does not.
            later = [row.cells for row in rows[at + 1 :] if row.cells != rows[at].cells]
            if any(
                name_key(cell) in known and all(cell not in cells[i : i + 1] for cells in later)
                for i, cell in enumerate(rows[at].cells)
            ) and (count > 1 or not any(map(is_prose, rows[at].cells))):
                return at, True
        # A full row is data or the header, unless it is a remark above a plainer header.
        plainer = any(n + row.after_blank > 1 for n, row in zip(hits[at:], rows[at : at + 5]))
        if filled[at] >= usual and not plainer and not str(rows[at].cells[0]).startswith("# "):
            break
    return next(at for at, count in enumerate(filled) if count >= min(usual, 2)), False


def opens_with_names(body: list[Row], roles: Mapping[str, list[int]]) -> bool:
    """Is the first row a header with names that we do not know, or already data?"""
    at = roles.get("label", roles["text"])[0]
    first, *others = ["".join(map(str, row.cells[at : at + 1])) for row in body]
    if len(roles.get("label", ())) > 1:
        return as_mark(first) is None
    if not first or first in others or NUMBER.fullmatch(first) or not others:
        return False
    if "label" in roles:
        is_name = name_key(first) in USUAL_NAMES["label"].split()
        if is_name or all(NUMBER.fullmatch(label) for label in others if label):
            return True
        if any(map(is_prose, body[0].cells)):
            return False
    else:  # only the texts to go by: is the first one short, or named like one, among sentences?
        is_name = not is_prose(first) or first.lower().split()[-1] in USUAL_NAMES["text"].split()
        if not is_name or sum(map(is_prose, others)) <= len(others) / 2:
            return False
    raise MinibertError(
        f"{body[0].where}: cannot tell whether {listed(body[0].cells)} is a header; if so, give "
        "the column's name with --text-column, and if not, add a header that names it text."
    )
