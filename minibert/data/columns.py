"""Find which of a table's columns hold the text, the pair and the label."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from minibert.data import contents
from minibert.data.headers import find_start, opens_with_names
from minibert.data.names import KNOWN_NAMES, USUAL_NAMES, Columns, name_key, named_columns
from minibert.data.tables import Cell, Table
from minibert.messages import MinibertError, listed, log, quoted

__all__ = ["Columns", "Layout", "Roles", "find_layout"]

_NUMBERED_CHOICE = re.compile(r"(ending|choice|option)(\d+|[a-h])")
_ROW_ID = re.compile(r"column \d+|id|index", re.IGNORECASE)
_PLAINLY_THE_LABEL = ("label", "goldlabel", "labels", "class", "target", "y")


@dataclass(frozen=True)
class Roles:
    """What a task wants of a table, among "text", "pair", "label" and "choices"."""

    needed: Collection[str]
    optional: Collection[str] = ()
    names: Mapping[str, str] = field(default_factory=dict)  # that come before the usual ones
    several_labels: bool = False  # may there be a column for each label?

    def __contains__(self, role: str) -> bool:
        return role in self.needed or role in self.optional


@dataclass(frozen=True)
class Layout:
    skip: int  # the rows before the data: titles and the header
    header: list[Cell] | None
    names: list[str]  # of every column
    roles: dict[str, list[int]]


def find_layout(table: Table, wanted: Roles, columns: Columns) -> Layout:
    """Place each needed role, and the optional ones that are there."""
    rows, given = list(itertools.islice(table, 200)), named_columns(columns)
    if not rows:
        raise MinibertError(f"{table.path} is empty.")
    if unknown := set(given) - set(USUAL_NAMES):
        raise MinibertError(f"Columns can be named for {listed(USUAL_NAMES)}, not {unknown}.")
    known = KNOWN_NAMES | {name for names in wanted.names.values() for name in names.split()}
    spelled = (part for names in given.values() for n in names for part in [n, *n.split(",")])
    known |= {name_key(name) for name in spelled if not name.isdigit()}
    at, is_header = (0, True) if table.has_keys else find_start(rows, known)
    header, body = (rows[at].cells, rows[at + 1 :]) if is_header else (None, rows[at:])
    if not body:
        raise MinibertError(f"{table.path} has a header but no rows.")
    width = len(header) if header else Counter(len(r.cells) for r in body).most_common(1)[0][0]
    names = [str(header[i]) if header and header[i] else f"column {i + 1}" for i in range(width)]
    cells = [[str(r.cells[i]) if i < len(r.cells) else "" for r in body] for i in range(width)]

    search = _Search(rows[at].where, wanted, names, cells, has_header=bool(header))
    search.place_given(given)
    if header:
        search.place_by_name()
    guessed = search.place_by_content()
    roles = search.roles
    if missing := sorted(set(wanted.needed) - roles.keys()):
        raise search.cannot_tell(missing[0], rows[at].cells)
    if not header and opens_with_names(body, roles):
        header = rows[at].cells
        names = [str(cell) for cell in header] + names[len(header) :]
    if {"text", "pair"} <= guessed:
        search.require_a_pair(names, bool(header))
    for row in rows[:at]:
        log.warning(f"{row.where}: taking {quoted(next(filter(None, row.cells)))} for a title.")
    placed = (f"{role} from {listed(names[i] for i in roles[role])}" for role in roles)
    log.info(f"{table.path}: {', '.join(placed)}.")
    return Layout(at + (header is not None), header, names, roles)


@dataclass
class _Search:
    where: str
    wanted: Roles
    names: list[str]
    cells: list[list[str]]  # the first of each column
    has_header: bool
    roles: dict[str, list[int]] = field(default_factory=dict)

    def place_given(self, given: Mapping[str, list[str]]) -> None:
        for role, names in given.items():
            if role == "label" and self.wanted.several_labels:  # --label-column food,price
                whole = name_key(names[0]) in map(name_key, self.names)
                names = names if whole or len(names) > 1 else names[0].split(",")
            if role != "label" and role not in self.wanted:
                log.warning(f"This task has no use for --{role}-column.")
            self.roles[role] = [self._index(name, role) for name in names]

    def place_by_name(self) -> None:
        keys = [name_key(name) for name in self.names]
        numbered = [i for i, key in enumerate(keys) if _NUMBERED_CHOICE.fullmatch(key)]
        if "choices" in self.wanted and numbered:
            self.roles.setdefault(
                "choices", sorted(numbered, key=lambda i: (len(keys[i]), keys[i]))
            )
        given = set(self.roles)
        for role, usual in USUAL_NAMES.items():
            candidates = f"{self.wanted.names.get(role, '')} {usual}".split()
            if role == "pair" and [keys[i] for i in self.roles.get("text", ())] == ["question"]:
                candidates += ["sentence", "text"]
            found = [i for name in candidates for i in self._unplaced() if keys[i] == name]
            if role == "text":
                found = [i for i in found if contents.could_be_text(self.cells[i])] or found
            if found and role in self.wanted and role not in self.roles:
                self.roles[role] = [self._index(keys[found[0]], role, keys)]

        for at in self.roles.get("text", ()) if "text" not in given else ():
            usual_names = set(USUAL_NAMES["text"].split()) - {"tokens", "words"}  # of that text
            rivals = [i for i, cells in self._free().items() if contents.could_be_text(cells)]
            rivals = [i for i in rivals if keys[i] in usual_names]
            if rivals and keys[at] in usual_names:
                raise self.cannot_tell("text", [self.names[i] for i in sorted([at, *rivals])])
        for at in self.roles.get("label", ()) if "label" not in given else ():
            # Among columns called food, price and quality, the last is not the only label.
            marks = contents.mark_columns({at: self.cells[at], **self._free()}, 0)
            doubtful = self.wanted.several_labels and keys[at] not in _PLAINLY_THE_LABEL
            if doubtful and at in marks and len(marks) > 2:
                raise self.cannot_tell("label", [self.names[i] for i in sorted(marks)])

    def place_by_content(self) -> set[str]:
        """Place what is still needed, and return those roles. A tie stays unplaced."""
        before, free, missing = set(self.roles), self._free(), {*self.wanted.needed} - {*self.roles}
        prose = contents.prose_columns(free)
        if "text" in missing:
            places = ["text", *["pair"] * ("pair" in self.wanted and "pair" not in self.roles)]
            prose = list(free) if len(free) == 1 else prose
            if "choices" in missing and len(prose) > 2:
                self.roles |= {"text": prose[:1], "choices": prose[1:]}
            elif len(prose) <= len(places):
                self.roles |= {role: [i] for role, i in zip(places, prose)}
            else:
                raise self.cannot_tell("text", [self._shown(i) for i in prose])
        if "label" in missing:
            marks = contents.mark_columns(free, skip=not self.has_header)
            marks = [i for i in marks if not (self.has_header and _ROW_ID.fullmatch(self.names[i]))]
            named = self.has_header or not set(marks) & set(self._opening_with_a_mark())
            if self.wanted.several_labels and len(marks) > 1 and named:
                self.roles["label"] = marks
            elif label := contents.label_column(free, prose):
                self.roles["label"] = label
        return self.roles.keys() - before

    def require_a_pair(self, names: list[str], has_header: bool) -> None:
        """Two texts are a pair if they are named alike, as s1 and s2 are, or stand side by side."""
        (a,), (b,) = self.roles["text"], self.roles["pair"]
        sentences = all(sum(map(contents.is_prose, self.cells[i])) for i in (a, b))
        if not (names[a][:-1] == names[b][:-1] if has_header else b == a + 1 and sentences):
            raise self.cannot_tell("text", [self._shown(a), self._shown(b)])

    def cannot_tell(self, role: str, among: Collection[Cell]) -> MinibertError:
        hint = ""
        if role == "text" and "pair" in self.wanted:
            hint = ", and a second text's with --pair-column"
        elif role == "label" and self.wanted.several_labels:
            hint = " (several, with commas, if each label has a column)"
        return MinibertError(
            f"{self.where}: cannot tell which column holds the {role}, among {listed(among)}; "
            f"give its name or number with --{role}-column{hint}."
        )

    def _unplaced(self) -> list[int]:
        placed = {i for at in self.roles.values() for i in at}
        return [i for i in range(len(self.names)) if i not in placed]

    def _free(self) -> dict[int, list[str]]:
        return {i: self.cells[i] for i in self._unplaced() if any(self.cells[i])}

    def _opening_with_a_mark(self) -> list[int]:
        return contents.mark_columns({i: cells[:1] for i, cells in enumerate(self.cells)}, 0)

    def _shown(self, index: int) -> str:
        return self.names[index] if self.has_header else self.cells[index][0]

    def _index(self, name: str, role: str, names: list[str] | None = None) -> int:
        names = names or self.names
        if name.strip().isdecimal() and 1 <= int(name) <= len(names):
            return int(name) - 1
        matches = [i for i, other in enumerate(names) if other == name]
        matches = matches or [i for i, x in enumerate(names) if name_key(x) == name_key(name)]
        if len(matches) != 1:
            raise MinibertError(
                f"{self.where} has {len(matches) or 'no'} columns called {name!r}, among "
                f"{listed(self.names)}; pick one for --{role}-column by its name or number."
            )
        return matches[0]
