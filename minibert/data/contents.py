"""Tell what a column is for by what it holds, where its name does not say."""

import re
from collections.abc import Collection, Mapping, Sequence

from minibert.data.cells import NUMBER, as_mark
from minibert.data.tables import Cell

Free = Mapping[int, Sequence[str]]  # the first cells of each column that has no role yet
_MARK_WITH_A_UNIT = re.compile(r"[$€£¥] ?[01]([.,]0+)?|[01]([.,]0+)? ?[^\d\s]{1,8}")


def is_prose(cell: Cell) -> bool:
    return isinstance(cell, str) and (cell.count(" ") >= 2 or sum(c > "\u2e7f" for c in cell) > 5)


def could_be_text(cells: Sequence[str]) -> bool:
    """Not if it holds only numbers, or lists of JSON objects."""
    return any(any(map(str.isalpha, cell)) and not cell.startswith("[{") for cell in cells)


def is_varied(cells: Sequence[str]) -> bool:
    return len(set(cells)) > len(cells) / 2


def prose_columns(free: Free) -> list[int]:
    """Text is long and varied."""
    return [
        i
        for i, cells in free.items()
        if sum(" " in cell or is_prose(cell) for cell in cells) > len(cells) / 2
        and is_varied(cells)
    ]


def mark_columns(free: Free, skip: int) -> list[int]:
    """Those that say yes or no, all in digits or all in words.

    A stray cell or a unit does not hide one: that would leave the others as the only labels.
    """

    def is_mark(cell: str) -> bool:
        return as_mark(cell) is not None or bool(_MARK_WITH_A_UNIT.fullmatch(cell))

    filled = {i: [cell for cell in cells[skip:] if cell] for i, cells in free.items()}
    marks = {i: [*filter(is_mark, filled[i])] for i in free}
    found = [i for i in free if len(marks[i]) > len(filled[i]) * 2 / 3]
    return [i for i in found if not marks[i][0].isalpha()] or found


def label_column(free: Free, prose: Collection[int]) -> list[int]:
    """A label is short and on every row. A tie gives none."""
    labels = [i for i in free if i not in prose]
    labels = [i for i in labels if sum(map(bool, free[i])) > 0.9 * len(free[i])] or labels
    labels = [i for i in labels if not _are_ids(free[i][1:], len(labels) > 1)]
    if len(labels) > 1 and labels[0] == 0 and _counts_rows(free[0]):
        labels = labels[1:]
    numeric = [i for i in labels if all(NUMBER.fullmatch(c) for c in free[i][1:] if c)]
    return labels if len(labels) == 1 else numeric if len(numeric) == 1 else []


def _counts_rows(cells: Sequence[str]) -> bool:
    """As the index of pandas does from 0, and R's from 1."""
    counts = ([str(start + i) for i in range(len(cells))] for start in (0, 1))
    return len(cells) > 2 and list(cells) in counts


def _are_ids(cells: Sequence[str], has_rivals: bool) -> bool:
    is_id = str.isalnum if has_rivals else str.isdecimal
    return len(cells) > 5 and len(set(cells)) == len(cells) and all(map(is_id, cells))
