"""Give a table's columns their roles: as the user says, by their names, or by what they hold."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from minibert.data import contents
from minibert.data.cells import NUMBER, as_mark
from minibert.data.names import USUAL_NAMES, name_key
from minibert.messages import MinibertError, listed, log, quoted

_NUMBERED_CHOICE = re.compile(r"(ending|choice|option|negative)(\d+|[a-h])")
_ROW_ID = re.compile(r"column \d+|id|index", re.IGNORECASE)
_PLAINLY_THE_LABEL = ("label", "goldlabel", "labels", "class", "target", "y")


@dataclass(frozen=True)
class Roles:
    """What a task wants of a table, among "text", "pair", "label" and "choices"."""

    needed: Collection[str]
    optional: Collection[str] = ()
    names: Mapping[str, str] = field(default_factory=dict)  # that come before the usual ones
    several_labels: bool = False  # may there be a column for each label?
    tags: bool = False  # may there be a word a row?

    def __contains__(self, role: str) -> bool:
        return role in self.needed or role in self.optional


@dataclass
class RoleSearch:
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

        for role in sorted({"text", "pair"} & self.roles.keys() - given, reverse=True):
            (at,), prose = self.roles[role], contents.prose_columns(self._free())
            if prose and all(map(NUMBER.fullmatch, self.cells[at])):  # Sentence: 1, 2, 3
                raise self.cannot_tell(role, [self.names[i] for i in sorted([at, *prose])])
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
            if self.wanted.several_labels and (others := self._named_like(at)):
                log.warning(
                    f"{self.where}: ignoring {listed(self.names[i] for i in others)}; for several "
                    f"labels, give --label-column each column beside {quoted(self.names[at])}."
                )

    def place_by_content(self) -> set[str]:
        """Place what is still needed, and return those roles. A tie stays unplaced."""
        before, free, missing = set(self.roles), self._free(), {*self.wanted.needed} - {*self.roles}
        prose = contents.prose_columns(free)
        if "text" in missing:
            places = ["text", *["pair"] * ("pair" in self.wanted and "pair" not in self.roles)]
            prose = list(free) if len(free) == 1 else prose or self._only_sentences()
            if "choices" in missing and len(prose) > 2:
                self.roles |= {"text": prose[:1], "choices": prose[1:]}
            elif len(prose) <= len(places):
                self.roles |= {role: [i] for role, i in zip(places, prose)}
            else:
                raise self.cannot_tell("text", [self._shown(i) for i in prose])
        if "label" in missing:
            numbered = not self.has_header and "".join(self.cells[0]).isdecimal()
            if self.wanted.tags and numbered and len(self.names) > 2:  # 1,Mara,B-PER
                free.pop(0, None)
            marks = contents.mark_columns(free, skip=not self.has_header)
            marks = [i for i in marks if not (self.has_header and _ROW_ID.fullmatch(self.names[i]))]
            named = self.has_header or not set(marks) & set(self._opening_with_a_mark())
            if self.wanted.several_labels and len(marks) > 1 and named:
                self.roles["label"] = marks
                if self.has_header and self.label_cells() == "ticks":  # a rare one may come late
                    empty = [i for i in self._unplaced() if not any(self.cells[i])]
                    marks += [i for i in empty if not _ROW_ID.fullmatch(self.names[i])]
            elif label := contents.label_column(free, prose):
                self.roles["label"] = label
                if self.wanted.several_labels and (others := self._named_like(*label)):
                    raise self.cannot_tell("label", [self.names[i] for i in sorted(label + others)])
        return self.roles.keys() - before

    def label_cells(self) -> str:
        """What several label columns hold. Only label1, label2, ... may hold labels' names."""
        columns = {i: self.cells[i] for i in self.roles.get("label", ())}
        stems = {_stem(self.names[i]) for i in columns}
        if len(stems) == 1 and stems != {"column"} and not contents.mark_columns(columns, 0):
            return "names"
        marks = {as_mark(cell) for cells in columns.values() for cell in cells}
        return "marks" if False in marks else "ticks"

    def candidates(self, role: str) -> list[str]:
        """The columns to ask about: for a text, not those of numbers."""
        every = range(len(self.names))
        worded = [i for i in every if contents.could_be_text(self.cells[i][not self.has_header :])]
        return [self._shown(i) for i in (worded if role == "text" and worded else every)]

    def require_a_pair(self, names: list[str], has_header: bool) -> None:
        """Two texts are a pair if they are named alike, as s1 and s2 are, or stand side by side."""
        (a,), (b,) = self.roles["text"], self.roles["pair"]
        sentences = all(sum(map(contents.is_prose, self.cells[i])) for i in (a, b))
        if not (names[a][:-1] == names[b][:-1] if has_header else b == a + 1 and sentences):
            raise self.cannot_tell("text", [self._shown(a), self._shown(b)])

    def cannot_tell(self, role: str, among: Collection[str]) -> MinibertError:
        hint = ""
        if role == "text" and "pair" in self.wanted:
            hint = ", and a second text's with --pair-column"
        elif role == "label" and self.wanted.several_labels:
            hint = " (several, with commas, if a text has several labels)"
        return MinibertError(
            f"{self.where}: cannot tell which column holds the {role}, among {listed(among)}; "
            f"give its name or number with --{role}-column{hint}."
        )

    def _unplaced(self) -> list[int]:
        placed = {i for at in self.roles.values() for i in at}
        return [i for i in range(len(self.names)) if i not in placed]

    def _free(self) -> dict[int, list[str]]:
        return {i: self.cells[i] for i in self._unplaced() if any(self.cells[i])}

    def _only_sentences(self) -> list[int]:
        """Texts that repeat themselves are still the text, if no other column has words."""
        worded = [i for i, cells in self._free().items() if contents.could_be_text(cells[1:])]
        alone = len(worded) == 1 and all(map(contents.is_prose, self.cells[worded[0]][1:]))
        return worded if alone else []

    def _named_like(self, at: int) -> list[int]:
        """As label2 is like label1."""
        stem = _stem(self.names[at])
        alike = [i for i in self._free() if _stem(self.names[i]) == stem]
        return alike if stem not in ("column", "") else []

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


def _stem(name: str) -> str:
    return name_key(name).rstrip("0123456789")
