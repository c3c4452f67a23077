"""Lists and numbers, as people and programs write them into a cell."""

import ast
import json
import re
from typing import Any

_ITEM = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d++(?:\.\d*+)?"""
_NUMPY_SCALAR = re.compile(rf"np\.\w+\(({_ITEM})\)")
_LIST = re.compile(rf"\[\s*+(?:(?:{_ITEM})[,\s]*+)*+\]")
_OTHER_BRACKETS = re.compile(r"c\((.+)\)|\(([^,]*+,.*)\)|\{(.+)\}", re.DOTALL)
NUMBER = re.compile(r"[-+−]?\d*[.,]?\d+")
_WORDS_FOR_MARKS = {"true": True, "yes": True, "false": False, "no": False}


def as_list(cell: Any) -> Any:
    """The list that a cell spells, or else the cell as it is.

    JSON writes ["Ann", "left"], pandas ['Ann', 'left'], and `datasets` ['Ann' 'left'].
    Python's tuples and sets count too, and R's c("Ann", "left").
    """
    if not isinstance(cell, str):
        return cell
    if cell in ("()", "set()", "character(0)"):
        return []
    other = _OTHER_BRACKETS.fullmatch(cell)
    spelled = f"[{''.join(other.groups(''))}]" if other else cell
    if not (spelled.startswith("[") and spelled.endswith("]")):
        return cell
    for parse in json.loads, _flat_list, ast.literal_eval:
        try:
            if isinstance(found := parse(spelled), list):
                return found
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return cell


def _flat_list(cell: str) -> list[Any] | None:
    cell = _NUMPY_SCALAR.sub(r"\1", cell)
    if not _LIST.fullmatch(cell):
        return None
    return [ast.literal_eval(item) for item in re.findall(_ITEM, cell)]


def as_dict(cell: Any) -> Any:
    """The object that a cell spells, as in {'text': array(['1902'])}, or else the cell as it is."""
    if not (isinstance(cell, str) and cell.startswith("{")):
        return cell
    for parse in json.loads, _python_dict:
        try:
            return parse(cell)
        except (ValueError, SyntaxError, TypeError, LookupError, RecursionError, MemoryError):
            continue
    return cell


def _python_dict(cell: str) -> Any:
    tree = ast.parse(cell, mode="eval").body
    if isinstance(tree, ast.Dict):
        tree.values = [v.args[0] if isinstance(v, ast.Call) else v for v in tree.values]
    return ast.literal_eval(tree)


def as_mark(cell: object) -> bool | None:
    """Does a label apply? That is 1 or 0, true or false, yes or no; anything else gives None."""
    try:
        return {1.0: True, 0.0: False}.get(float(str(cell).replace(",", ".")))
    except ValueError:
        return _WORDS_FOR_MARKS.get(str(cell).casefold())


def natural_order(name: object) -> tuple[Any, ...]:
    """A key to sort by, with which -2 comes before -1, and "2 stars" before "10 stars"."""
    parts = re.split(r"((?:^-)?\d+(?:\.\d+)?)", str(name).casefold())
    return [float(part) if i % 2 else part for i, part in enumerate(parts)], str(name)
