"""Give a function other values for the names that it takes from outside."""

from collections.abc import Callable
from types import CellType, FunctionType
from typing import Any

from minibert_kernels.emulator.bytecode import with_inner_functions


def rebind(function: Any, replace: Callable[[Any], Any]) -> Any:
    """A copy that sees `replace(value)` for each global and enclosed variable that it uses."""
    code, scope = function.__code__, function.__globals__
    used = {name for inner in with_inner_functions(code) for name in inner.co_names}
    names = scope | {name: replace(scope[name]) for name in used if name in scope}
    cells = tuple(CellType(replace(cell.cell_contents)) for cell in function.__closure__ or ())
    return FunctionType(code, names, function.__name__, function.__defaults__, cells)
