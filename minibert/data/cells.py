"""Lists and numbers, as people and programs write them into a cell."""

import ast
import json
import re
from typing import Any

_ITEM = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d++(?:\.\d*+)?"""
_NUMPY_SCALAR = re.compile(rf"np\.\w+\(({_ITEM})\)")
_LIST = re.compile(rf"\[\s*+(?:(?:{_ITEM})[,\s]*+)*+\]")
NUMBER = re.compile(r"[-+−]?\d*[.,]?\d+")
# What a column for one label holds: does the label apply?
MARKS = dict.fromkeys(["1", "1.0", "1,0", "true", "yes"], True)
MARKS |= dict.fromkeys(["0", "0.0", "0,0", "false", "no"], False)


def as_list(cell: Any) -> Any:
    """The list that a cell spells, or else the cell as it is.

    JSON writes ["Ann", "left"], pandas ['Ann', 'left'], and `datasets` ['Ann' 'left'].
    """
    if not (isinstance(cell, str) and cell.startswith("[") and cell.endswith("]")):
        return cell
    for parse in json.loads, _flat_list, ast.literal_eval:
        try:
            if isinstance(found := parse(cell), list):
                return found
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return cell


def _flat_list(cell: str) -> list[Any] | None:
    cell = _NUMPY_SCALAR.sub(r"\1", cell)
    if not _LIST.fullmatch(cell):
        return None
    return [ast.literal_eval(item) for item in re.findall(_ITEM, cell)]


def natural_order(name: object) -> tuple[Any, ...]:
    """A key to sort by, with which -2 comes before -1, and "2 stars" before "10 stars"."""
    parts = re.split(r"((?:^-)?\d+(?:\.\d+)?)", str(name).casefold())
    return [float(part) if i % 2 else part for i, part in enumerate(parts)], str(name)
