"""Decide on a function or a type that a kernel names: run it, or say who refuses it."""

import inspect
from enum import Enum
from typing import Any

import numpy as np

from minibert_kernels.emulator.device import Device
from minibert_kernels.emulator.functions import FUNCTIONS, Cast
from minibert_kernels.emulator.numbers import TYPES, describe
from minibert_kernels.emulator.report import NotEmulated, uncompilable

# Numba compiles these and the emulator does not run them: packages, built-ins and NumPy's ufuncs.
_LACKING = """cmath operator _operator numba numba_cuda
    breakpoint chr filter getattr hasattr isinstance iter next ord slice type
    bitwise_and bitwise_or bitwise_xor conjugate deg2rad degrees divide equal greater greater_equal
    invert left_shift less less_equal logical_and logical_not logical_or logical_xor not_equal
    rad2deg radians right_shift"""
# Of NumPy's other functions Numba compiles some, but none of these.
_NEED_MEMORY = """arange argsort array asarray clip concatenate copy cumsum dot empty empty_like eye
    full full_like linspace max min ones ones_like outer round sort stack where zeros zeros_like"""


def from_library(name: str, value: Any, device: Device) -> Any:
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        if np.dtype(value).name not in TYPES:
            raise NotEmulated(f"the dtype {name}")
        return Cast(np.dtype(value).name)
    if isinstance(value, type) and (
        issubclass(value, (Exception, Enum)) or hasattr(value, "_make")
    ):
        return value  # `_make` is a named tuple's
    own_name, module = getattr(value, "__name__", ""), getattr(value, "__module__", None) or ""
    package = "numpy" if isinstance(value, np.ufunc) else module.partition(".")[0]
    if package == "numba" and str(value) in TYPES:  # numba.float32
        return Cast(str(value))
    if module in ("numba.cuda.stubs", "numba.cuda.intrinsics") and own_name != "laneid":
        return getattr(device, own_name)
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
