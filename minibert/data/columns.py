"""Find a table's header, and which of its columns hold the text, the pair and the label."""

import itertools
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from minibert.data.tables import Cell, Row, Table
from minibert.messages import MinibertError, listed, log, quoted

# A role's column, by name or by number from 1. "choices" takes several.
Columns: TypeAlias = Mapping[str, str | int | Sequence[str | int]]

# Without case, spaces or punctuation. Earlier names win.
USUAL_NAMES = {
    "text": "sentence1 text1 texta sentencea 1string premise question1 startphrase question "
    "query prompt text texts sentence sentences tokens words "
    "review comment tweet message content body 文本 评论",
    "pair": "sentence2 text2 textb sentenceb 2string textpair pair hypothesis question2 context "
    "passage paragraph",
    "label": "label goldlabel labels nertags tags upos class target quality score similarity "
    "sentiment category intent rating isduplicate answers answer y 标签",
    "choices": "choices endings options",
}
_NUMBERED_CHOICE = re.compile(r"(ending|choice|option)(\d+|[a-h])")
_NUMBER = re.compile(r"[-+−]?\d*[.,]?\d+")


@dataclass(frozen=True)
class Layout:
    skip: int  # the rows before the data: titles and the header
    header: list[Cell] | None
    names: list[str]  # of every column
    roles: dict[str, list[int]]


def find_layout(table: Table, needed: set[str], optional: set[str], given: Columns) -> Layout:
    """Place each needed role, and the optional ones that are there."""
    rows = list(itertools.islice(table, 200))
    if not rows:
        raise MinibertError(f"{table.path} is empty.")
    if unknown := set(given) - set(USUAL_NAMES):
        raise MinibertError(f"Columns can be named for {listed(USUAL_NAMES)}, not {unknown}.")
    wanted = {
        role: [str(name) for name in ([names] if isinstance(names, str | int) else names)]
        for role, names in given.items()
    }
    at, is_header = (0, True) if table.has_keys else _find_start(rows, wanted)
    header, body = (rows[at].cells, rows[at + 1 :]) if is_header else (None, rows[at:])
    if not body:
        raise MinibertError(f"{table.path} has a header but no rows.")
    width = len(header) if header else Counter(len(r.cells) for r in body).most_common(1)[0][0]
    names = [str(header[i]) if header and header[i] else f"column {i + 1}" for i in range(width)]
    roles = {role: [_index(table, n, names, role) for n in some] for role, some in wanted.items()}
    if header:
        _place_by_name(table, names, roles, needed | optional)
    if needed - roles.keys():
        _place_by_content(body, width, roles, needed, optional)
    if missing := sorted(needed - roles.keys()):
        raise MinibertError(
            f"{rows[at].where}: cannot tell which column holds the {missing[0]}, among "
            f"{listed(rows[at].cells)}; give its name or number with --{missing[0]}-column."
        )
    if not header and _opens_with_names(body, roles):
        header = rows[at].cells
        names = [str(cell) for cell in header] + names[len(header) :]
    for row in rows[:at]:
        log.warning(f"{row.where}: taking {quoted(next(filter(None, row.cells)))} for a title.")
    placed = (f"{role} from {listed(names[i] for i in roles[role])}" for role in roles)
    log.info(f"{table.path}: {', '.join(placed)}.")
    return Layout(at + (header is not None), header, names, roles)


def _key(name: object) -> str:
    return re.sub(r"[\W_]+", "", str(name).casefold())


def _find_start(rows: list[Row], wanted: Mapping[str, list[str]]) -> tuple[int, bool]:
    """The first row that is no title, and whether it names a column that we know."""
    known = {name for names in USUAL_NAMES.values() for name in names.split()}
    known |= {_key(name) for names in wanted.values() for name in names if not name.isdigit()}
    filled = [sum(map(bool, row.cells)) for row in rows]
    usual = sorted(filled)[len(filled) // 2]
    hits = [sum(_key(cell) in known for cell in row.cells) for row in rows[:20]]
    for at, count in enumerate(hits):
        if count and filled[at] >= min(usual, 2) and count >= max(hits[at : at + 3]):
            # A label called "question" or "review" recurs further down; a name does not.
            later = [row.cells for row in rows[at + 1 :] if row.cells != rows[at].cells]
            if any(
                _key(cell) in known and all(cell not in cells[i : i + 1] for cells in later)
                for i, cell in enumerate(rows[at].cells)
            ) and (count > 1 or not any(map(_is_prose, rows[at].cells))):
                return at, True
        if filled[at] >= usual and not str(rows[at].cells[0]).startswith("# "):
            break
    return next(at for at, count in enumerate(filled) if count >= min(usual, 2)), False


def _index(table: Table, name: str, names: list[str], role: str) -> int:
    if name.isdecimal() and 1 <= int(name) <= len(names):
        return int(name) - 1
    matches = [i for i, other in enumerate(names) if other == name]
    matches = matches or [i for i, other in enumerate(names) if _key(other) == _key(name)]
    if len(matches) != 1:
        raise MinibertError(
            f"{table.path} has {len(matches) or 'no'} columns called {name!r}, among "
            f"{listed(names)}; pick one for --{role}-column by its name or number."
        )
    return matches[0]


def _place_by_name(
    table: Table, names: list[str], roles: dict[str, list[int]], wanted: set[str]
) -> None:
    keys = [_key(name) for name in names]
    numbered = [i for i, key in enumerate(keys) if _NUMBERED_CHOICE.fullmatch(key)]
    if "choices" in wanted and numbered:
        roles.setdefault("choices", sorted(numbered, key=lambda i: (len(keys[i]), keys[i])))
    for role, usual in USUAL_NAMES.items():
        free = [key for i, key in enumerate(keys) if not any(i in at for at in roles.values())]
        candidates = usual.split()
        if role == "pair" and "text" in roles and keys[roles["text"][0]] == "question":
            candidates += ["sentence", "text"]
        name = next((name for name in candidates if name in free), None)
        if name and role in wanted and role not in roles:
            roles[role] = [_index(table, name, keys, role)]


def _is_prose(cell: Cell) -> bool:
    return isinstance(cell, str) and (cell.count(" ") >= 2 or sum(c > "\u2e7f" for c in cell) > 5)


def _place_by_content(
    body: list[Row], width: int, roles: dict[str, list[int]], needed: set[str], optional: set[str]
) -> None:
    """Text is long and varied; a label is short and on every row. Leave a tie unplaced."""
    free = {
        i: [str(row.cells[i]) if i < len(row.cells) else "" for row in body]
        for i in range(width)
        if not any(i in at for at in roles.values())
    }
    free = {i: cells for i, cells in free.items() if any(cells)}
    prose = [
        i
        for i, cells in free.items()
        if sum(" " in cell or _is_prose(cell) for cell in cells) > len(cells) / 2
        and len(set(cells)) > len(cells) / 2
    ]
    if "text" not in roles:
        places = ["text", *({"pair"} & (needed | optional) - roles.keys())]
        if len(free) == 1:
            prose = list(free)
        if "choices" in needed - roles.keys() and len(prose) > 2:
            roles |= {"text": prose[:1], "choices": prose[1:]}
        elif len(prose) <= len(places):
            roles |= {role: [i] for role, i in zip(places, prose)}
    if "label" in needed - roles.keys():
        labels = [i for i, cells in free.items() if i not in prose]
        labels = [i for i in labels if sum(map(bool, free[i])) > 0.9 * len(body)] or labels
        labels = [i for i in labels if not _is_row_number(free[i][1:])]
        numeric = [i for i in labels if all(_NUMBER.fullmatch(c) for c in free[i][1:] if c)]
        if len(labels) == 1 or len(numeric) == 1:
            roles["label"] = labels if len(labels) == 1 else numeric


def _is_row_number(cells: list[str]) -> bool:
    return len(cells) > 5 and len(set(cells)) == len(cells) and all(map(str.isdecimal, cells))


def _opens_with_names(body: list[Row], roles: dict[str, list[int]]) -> bool:
    """Is the first row a header with names that we do not know, or already data?"""
    at = roles.get("label", roles["text"])[0]
    first, *others = ["".join(map(str, row.cells[at : at + 1])) for row in body]
    if not first or first in others or _NUMBER.fullmatch(first) or not others:
        return False
    if "label" in roles:
        is_name = _key(first) in USUAL_NAMES["label"].split()
        if is_name or all(_NUMBER.fullmatch(label) for label in others if label):
            return True
        if any(map(_is_prose, body[0].cells)):
            return False
    else:  # only the texts to go by: is the first one short, or named like one, among sentences?
        is_name = not _is_prose(first) or first.lower().split()[-1] in USUAL_NAMES["text"].split()
        if not is_name or sum(map(_is_prose, others)) <= len(others) / 2:
            return False
    raise MinibertError(
        f"{body[0].where}: cannot tell whether {listed(body[0].cells)} is a header; if so, give "
        "the column's name with --text-column, and if not, add a header that names it text."
    )
