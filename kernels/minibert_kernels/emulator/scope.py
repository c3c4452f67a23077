"""Give a kernel the emulator's version of everything that it takes from outside, or refuse it."""

import builtins
import enum
import functools
from collections import ChainMap
from collections.abc import Callable, Sequence
from copy import copy
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from minibert_kernels.emulator import bytecode
from minibert_kernels.emulator.arrays import Traced
from minibert_kernels.emulator.constants import typed_code, typed_number
from minibert_kernels.emulator.device import Device, Namespace
from minibert_kernels.emulator.facts import NOTHING, VARIES, facts_of
from minibert_kernels.emulator.host import DeviceArray
from minibert_kernels.emulator.joins import check_types
from minibert_kernels.emulator.library import from_library
from minibert_kernels.emulator.memory import Memory
from minibert_kernels.emulator.numbers import Constant, Int64, Number, describe
from minibert_kernels.emulator.report import Mistake, NotEmulated, uncompilable
from minibert_kernels.emulator.signatures import with_signature
from minibert_kernels.emulator.watcher import Watcher

_frozen: WeakKeyDictionary[Any, dict[str, Any]] = WeakKeyDictionary()
_well_typed: WeakKeyDictionary[Any, set[Any]] = WeakKeyDictionary()  # for which arguments


class Scope:
    def __init__(self, watcher: Watcher, device: Device) -> None:
        self._watcher, self._device = watcher, device
        self._functions: dict[Any, Any] = {}  # None while one is being prepared
        self._sites: dict[Any, Any] = {}
        self._looked_up: list[tuple[Any, str, Any]] = []

    def kernel(self, kernel: Any) -> Callable[..., Any]:
        for site in bytecode.returned_values(kernel.py_func.__code__):
            raise uncompilable("a kernel that returns a value; write it to an array", site)
        return self._function(kernel)

    def check_every_path(self, kernel: Any, args: Sequence[Any]) -> None:
        line = kernel.py_func.__code__.co_firstlineno
        facts = tuple(
            facts_of(arg, line) | (VARIES if isinstance(arg, Number) else NOTHING) for arg in args
        )
        if facts not in _well_typed.setdefault(kernel, set()):
            check_types(self._function(kernel), facts)
            _well_typed[kernel].add(facts)

    def may_loop_unseen(self) -> bool:
        codes = [
            code for f in self._functions for code in bytecode.with_inner_functions(f.__code__)
        ]
        return any(map(bytecode.has_while, codes)) and any(map(bytecode.may_hide_tests, codes))

    def freeze(self) -> None:
        """Numba compiles globals' values in, so a later launch does not see them change."""
        for jitted, name, value in self._looked_up:
            if isinstance(value, (int, float, complex, str, tuple, np.generic, np.ndarray)):
                frozen = _frozen.setdefault(jitted, {})
                if name not in frozen:
                    frozen[name] = copy(value)

    def argument(self, name: str, value: Any) -> Any:
        if isinstance(value, (np.ndarray, DeviceArray)):
            data = value._data if isinstance(value, DeviceArray) else value
            memory = (
                copy(value._memory) if isinstance(value, DeviceArray) else Memory("global", data)
            )
            memory.histories = self._watcher.histories  # two arguments may overlap
            array = Traced(self._watcher, name, data, memory)
            array.base = data.ctypes.data
            return array
        if hasattr(value, "__cuda_array_interface__"):
            raise TypeError(f"{name} is on a real GPU; give the emulator a NumPy array")
        if isinstance(value, tuple):
            return _like(value, [self.argument(name, item) for item in value])
        if hasattr(value, "py_func"):
            return self._function(value)
        if value is None or isinstance(value, (int, float, complex, np.generic, enum.Enum)):
            return typed_number(value, Int64)
        if isinstance(value, (str, type, np.dtype, range)):
            raise NotEmulated(f"{describe(value)} as a kernel's argument")
        raise uncompilable(f"a kernel whose argument {name} is {describe(value)}; pass an array")

    def _function(self, jitted: Any) -> Callable[..., Any]:
        function = jitted.py_func
        if str(function.__module__).startswith("numba."):  # its random numbers
            raise NotEmulated(function.__name__, "Draw the numbers with NumPy, and pass them in.")
        if function in self._functions:
            if self._functions[function] is None:
                raise NotEmulated(f"recursion, as in {function.__name__}", "Write a loop.")
            return self._functions[function]
        self._functions[function] = None
        code, names = function.__code__, {"__builtins__": {}, bytecode.SITES: self._sites}
        cells = dict(zip(code.co_freevars, function.__closure__ or ()))
        for (name, *attributes), site in _checked_names(id(code), code):
            try:
                if name not in names and (name in cells or name not in site.code.co_freevars):
                    value = _look_up(name, jitted, cells)
                    names[name] = self.outside(name, value)
                    self._looked_up.append((jitted, name, value))
                value = names.get(name)
                while attributes and isinstance(value, (Namespace, _Module)):
                    value = getattr(value, attributes.pop(0))
            except Mistake as mistake:
                mistake.site = mistake.site or site
                raise
        defaults = tuple(self.outside("a default", value) for value in function.__defaults__ or ())
        closure = tuple(CellType(names.get(name)) for name in cells)
        typed = FunctionType(
            typed_code(id(code), code), names, function.__name__, defaults, closure
        )
        self._functions[function] = with_signature(typed, vars(jitted).get("_signature"))
        return self._functions[function]

    def outside(self, name: str, value: Any) -> Any:
        """What a global, an enclosed variable or a module's attribute is in a kernel."""
        if value is None or isinstance(value, (int, float, complex, np.generic, str, enum.Enum)):
            return typed_number(value, Constant)
        if isinstance(value, tuple):
            return _like(value, [self.outside(name, item) for item in value])
        if isinstance(value, np.ndarray):  # compiled in, as constant memory
            data = np.broadcast_to(value, value.shape)  # a read-only view
            return Traced(self._watcher, name, data, Memory("constant", data))
        own_name = getattr(value, "__name__", "")
        if own_name in ("numba.cuda", "cuda"):
            return self._device
        if isinstance(value, ModuleType):
            return _Module(self, name, value)
        if isinstance(value, DeviceArray) or hasattr(value, "py_func"):
            return self.argument(name, value)
        return from_library(name, value, self._device)


class _Module:
    def __init__(self, scope: Scope, path: str, module: ModuleType) -> None:
        self._scope, self._path, self._module = scope, path, module

    def __getattr__(self, name: str) -> Any:
        path = f"{self._path}.{name}"
        if not hasattr(self._module, name):
            raise uncompilable(f"{path}, which does not exist")
        vars(self)[name] = value = self._scope.outside(path, getattr(self._module, name))
        return value


def _look_up(name: str, jitted: Any, cells: dict[str, CellType]) -> Any:
    if name in _frozen.get(jitted, ()):
        return _frozen[jitted][name]
    try:
        if name in cells:
            return cells[name].cell_contents
        return ChainMap(jitted.py_func.__globals__, vars(builtins))[name]
    except (KeyError, ValueError):
        raise uncompilable(f"the use of {name}, which is not defined") from None


def _like(original: tuple[Any, ...], items: list[Any]) -> tuple[Any, ...]:
    return getattr(type(original), "_make", tuple)(items)  # a named tuple stays one


@functools.lru_cache(maxsize=256)  # by its id too: equal code may come from different files
def _checked_names(_: int, function: CodeType) -> list[tuple[list[str], bytecode.Site]]:
    names: list[tuple[list[str], bytecode.Site]] = []
    for code in bytecode.with_inner_functions(function):
        for what, site in bytecode.uncompilable_syntax(code):
            raise uncompilable(what, site)
        names += bytecode.outside_names(code)
    return names
