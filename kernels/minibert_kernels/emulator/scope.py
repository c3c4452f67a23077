"""Give a kernel the emulator's version of everything that it takes from outside, or refuse it."""

import builtins
import dis
import enum
import functools
import inspect
from collections.abc import Callable
from copy import copy
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from minibert_kernels.emulator import bytecode
from minibert_kernels.emulator.arrays import Traced
from minibert_kernels.emulator.device import Device, Namespace
from minibert_kernels.emulator.functions import FUNCTIONS, Cast
from minibert_kernels.emulator.host import DeviceArray
from minibert_kernels.emulator.memory import Memory
from minibert_kernels.emulator.numbers import TYPES, Constant, Int64, Text, UInt64, describe
from minibert_kernels.emulator.report import Mistake, NotEmulated, uncompilable
from minibert_kernels.emulator.signatures import with_signature
from minibert_kernels.emulator.watcher import Watcher

# Numba compiles these and the emulator does not run them, by the name or by the package.
_LACKING = """cmath operator _operator numba numba_cuda breakpoint chr filter getattr hasattr isinstance
    iter next ord slice type bitwise_and bitwise_or bitwise_xor conjugate deg2rad degrees divide equal
    greater greater_equal invert left_shift less less_equal logical_and logical_not logical_or
    logical_xor not_equal rad2deg radians right_shift"""
# Of NumPy's other functions Numba compiles some, but none of these.
_NEED_MEMORY = """arange argsort array asarray clip concatenate copy cumsum dot empty empty_like eye full
    full_like linspace max min ones ones_like outer round sort stack where zeros zeros_like"""


class Scope:
    def __init__(self, watcher: Watcher, device: Device) -> None:
        self._watcher, self._device = watcher, device
        self._functions: dict[Any, Any] = {}  # None while one is being prepared
        self._sites: dict[Any, Any] = {}

    def kernel(self, kernel: Any) -> Callable[..., Any]:
        for site in bytecode.returned_values(kernel.py_func.__code__):
            raise uncompilable("a kernel that returns a value; write it to an array", site)
        return self._function(kernel)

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
            return _number(value, Int64)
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
                    names[name] = self.outside(name, _look_up(name, function, cells))
                value = names.get(name)
                while attributes and isinstance(value, (Namespace, _Module)):
                    value = getattr(value, attributes.pop(0))
            except Mistake as mistake:
                mistake.site = mistake.site or site
                raise
        defaults = tuple(self.outside("a default", value) for value in function.__defaults__ or ())
        closure = tuple(CellType(names.get(name)) for name in cells)
        typed = FunctionType(_typed(id(code), code), names, function.__name__, defaults, closure)
        self._functions[function] = with_signature(typed, vars(jitted).get("_signature"))
        return self._functions[function]

    def outside(self, name: str, value: Any) -> Any:
        """What a global, an enclosed variable or a module's attribute is in a kernel."""
        if value is None or isinstance(value, (int, float, complex, np.generic, str, enum.Enum)):
            return _number(value, Constant)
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
        if isinstance(value, type) and issubclass(value, (Exception, enum.Enum, tuple)):
            if value is not tuple:
                return value
        elif isinstance(value, np.dtype) or (
            isinstance(value, type) and issubclass(value, np.generic)
        ):
            if np.dtype(value).name not in TYPES:
                raise NotEmulated(f"the dtype {name}")
            return Cast(np.dtype(value).name)
        return self._callable(name, value)

    def _callable(self, name: str, value: Any) -> Any:
        own_name, module = getattr(value, "__name__", ""), getattr(value, "__module__", None) or ""
        package = "numpy" if isinstance(value, np.ufunc) else module.partition(".")[0]
        if package == "numba" and str(value) in TYPES:  # numba.float32
            return Cast(str(value))
        if module in ("numba.cuda.stubs", "numba.cuda.intrinsics") and own_name != "laneid":
            return getattr(self._device, own_name)
        if not callable(value) and package != "numba":
            remedy = "use a tuple, an array or a number"
            raise uncompilable(f"the use of {name}, which is {describe(value)}; {remedy}")
        if value in FUNCTIONS:
            return FUNCTIONS[value]
        if package in _LACKING.split() or (
            package in ("builtins", "numpy") and own_name in _LACKING.split()
        ):
            raise NotEmulated(name)
        if isinstance(value, np.ufunc):
            raise uncompilable(f"{name} in a kernel; use the math module, or an operator")
        if module == "numpy" and own_name not in _NEED_MEMORY.split():
            raise NotEmulated(f"{name} in a kernel", "Write a loop.")
        if package == "numpy":
            raise uncompilable(f"{name} in a kernel; use a loop, and cuda.local.array for memory")
        if inspect.isfunction(value) and "." not in name:
            raise uncompilable(f"a call of {name}; put @cuda.jit(device=True) above it")
        raise uncompilable(f"{name} in a kernel")


class _Module:
    def __init__(self, scope: Scope, path: str, module: ModuleType) -> None:
        self._scope, self._path, self._module = scope, path, module

    def __getattr__(self, name: str) -> Any:
        path = f"{self._path}.{name}"
        if not hasattr(self._module, name):
            raise uncompilable(f"{path}, which does not exist")
        vars(self)[name] = value = self._scope.outside(path, getattr(self._module, name))
        return value


def _look_up(name: str, function: Any, cells: dict[str, CellType]) -> Any:
    try:
        if name in cells:
            return cells[name].cell_contents
        return function.__globals__[name] if name in function.__globals__ else vars(builtins)[name]
    except (KeyError, ValueError):
        raise uncompilable(f"the use of {name}, which is not defined") from None


def _like(original: tuple[Any, ...], items: list[Any]) -> tuple[Any, ...]:
    return getattr(type(original), "_make", tuple)(items)  # a named tuple stays one


def _number(value: Any, integer: Any) -> Any:
    """With the type that Numba gives it. What is not a number stays as it is."""
    if isinstance(value, np.generic):
        if value.dtype.name not in TYPES:
            raise NotEmulated(f"values of {value.dtype}")
        return TYPES[value.dtype.name](value.item())
    if type(value) is int:
        if not -(2**63) <= value < 2**64:
            raise uncompilable(f"{value}, which has more than 64 bits")
        return integer(value) if value < 2**63 else UInt64(value)
    return (
        TYPES[np.dtype(type(value)).name](value) if type(value) in (bool, float, complex) else value
    )


# Both are kept by the code's id as well, since equal code may come from different files.


@functools.lru_cache(maxsize=256)
def _checked_names(_: int, function: CodeType) -> list[tuple[list[str], bytecode.Site]]:
    names = []
    for code in bytecode.with_inner_functions(function):
        for what, site in bytecode.uncompilable_syntax(code):
            raise uncompilable(what, site)
        for site in bytecode.loops_without_a_test(code):
            raise Mistake("endless loop", "this loop has no way out.", site)
        names += bytecode.outside_names(code)
    return names


@functools.lru_cache(maxsize=256)
def _typed(_: int, code: CodeType) -> CodeType:
    """The same code, whose constants have Numba's types."""

    def typed(value: Any) -> Any:
        if isinstance(value, CodeType):
            return _typed(id(value), value)
        if isinstance(value, str) and ("%" in value or "{" in value):
            return Text(value)
        return tuple(map(typed, value)) if type(value) is tuple else _number(value, Constant)

    # From Python 3.14, a small integer is part of its instruction. Make it a constant again.
    small: dict[Any, int] = {}
    instructions = bytearray(code.co_code)
    for load in dis.get_instructions(code):
        if load.opname == "LOAD_SMALL_INT":
            place = small.setdefault(load.arg, len(code.co_consts) + len(small))
            if place > 255:
                raise NotEmulated("a function with over 256 constants", "Split it.")
            instructions[load.offset : load.offset + 2] = dis.opmap["LOAD_CONST"], place
    return code.replace(co_consts=typed((*code.co_consts, *small)), co_code=bytes(instructions))
