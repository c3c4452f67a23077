"""Tell what a column is for by what it holds, where its name does not say."""

from collections.abc import Collection, Mapping, Sequence

from minibert.data.cells import NUMBER, as_mark
from minibert.data.tables import Cell

Free = Mapping[int, Sequence[str]]  # the first cells of each column that has no role yet


def is_prose(cell: Cell) -> bool:
    return isinstance(cell, str) and (cell.count(" ") >= 2 or sum(c > "\u2e7f" for c in cell) > 5)


def could_be_text(cells: Sequence[str]) -> bool:
    """Not if it holds only numbers, or lists of JSON objects."""
    return any(any(map(str.isalpha, cell)) and not cell.startswith("[{") for cell in cells)


def prose_columns(free: Free) -> list[int]:
    """Text is long and varied."""
    return [
        i
        for i, cells in free.items()
        if sum(" " in cell or is_prose(cell) for cell in cells) > len(cells) / 2
        and len(set(cells)) > len(cells) / 2
    ]


def mark_columns(free: Free, skip: int) -> list[int]:
    """Those that say yes or no, all in digits or all in words. A stray cell does not hide one."""
    filled = {i: [cell for cell in cells[skip:] if cell] for i, cells in free.items()}
    marks = {i: [cell for cell in filled[i] if as_mark(cell) is not None] for i in free}
    found = [i for i in free if len(marks[i]) > len(filled[i]) * 2 / 3]
    return [i for i in found if not marks[i][0].isalpha()] or found


def label_column(free: Free, prose: Collection[int]) -> list[int]:
    """A label is short and on every row. A tie gives none."""
    labels = [i for i in free if i not in prose]
    labels = [i for i in labels if sum(map(bool, free[i])) > 0.9 * len(free[i])] or labels
    labels = [i for i in labels if not _are_ids(free[i][1:], len(labels) > 1)]
    numeric = [i for i in labels if all(NUMBER.fullmatch(c) for c in free[i][1:] if c)]
    return labels if len(labels) == 1 else numeric if len(numeric) == 1 else []


def _are_ids(cells: Sequence[str], has_rivals: bool) -> bool:
    is_id = str.isalnum if has_rivals else str.isdecimal
    return len(cells) > 5 and len(set(cells)) == len(cells) and all(map(is_id, cells))
