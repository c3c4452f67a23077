"""Give a function other values for the names that it takes from outside."""

from collections.abc import Callable
from types import CellType, FunctionType
from typing import Any


def rebind(function: Any, replace: Callable[[Any], Any]) -> Any:
    """A copy that sees `replace(value)` for each global and enclosed variable that it uses."""
    code, scope = function.__code__, function.__globals__
    names = scope | {name: replace(scope[name]) for name in code.co_names if name in scope}
    cells = tuple(CellType(replace(cell.cell_contents)) for cell in function.__closure__ or ())
    return FunctionType(code, names, function.__name__, function.__defaults__, cells)
