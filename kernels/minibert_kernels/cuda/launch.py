"""Compile the C++ kernels, and send every launch through one checker.

CuPy passes an array as a bare pointer and a Python number as 64 bits, whatever the kernel expects.
So each argument is checked, or converted, against the kernel's own declaration.
"""

import functools
import re
from pathlib import Path
from typing import Any

import cupy
import numpy as np

from minibert_kernels.interface import Array

_SOURCE = Path(__file__).with_name("source")
_TYPES = {"float": np.float32, "int": np.int32, "unsigned": np.uint32, "long long": np.int64}
_DECLARATION = re.compile(
    r"__global__ void (?:__launch_bounds__\(\w+\) )?(\w+)\((.*?)\)", re.DOTALL
)
_PARAMETER = re.compile(r"(float|int|unsigned|long long)(\*?) (\w+)")


def source(file: str, **constants: int) -> str:
    texts = [(_SOURCE / name).read_text(encoding="utf-8") for name in ("common.cuh", file)]
    return "".join(f"#define {name} {value}\n" for name, value in constants.items()) + "".join(
        texts
    )


class Module:
    def __init__(self, code: str) -> None:
        self._module = cupy.RawModule(code=code, options=("--std=c++17",))
        self._parameters = {
            name: _PARAMETER.findall(parameters) for name, parameters in _DECLARATION.findall(code)
        }
        self._functions: dict[str, Any] = {}

    def launch(self, name: str, grid: int | tuple[int, ...], threads: int, *args: Any) -> None:
        """None is a null pointer."""
        checked: list[Any] = []
        for (kind, pointer, label), arg in zip(self._parameters[name], args, strict=True):
            if not pointer:
                checked.append(_TYPES[kind](arg))
            elif arg is None:
                checked.append(np.uint64(0))
            elif (
                isinstance(arg, cupy.ndarray)
                and arg.dtype == _TYPES[kind]
                and arg.flags.c_contiguous
            ):
                checked.append(arg)
            else:
                raise TypeError(f"{name}: {label} must be a contiguous CuPy array of {kind}")
        if name not in self._functions:
            self._functions[name] = self._module.get_function(name)
        self._functions[name](
            grid if isinstance(grid, tuple) else (grid,), (threads,), tuple(checked)
        )


@functools.cache
def module(file: str, **constants: int) -> Module:
    return Module(source(file, **constants))


def per_row(name: str, shape: tuple[int, ...], *args: Any) -> None:
    """Launch a kernel of rows.cu with a block for each row, whose length is its last argument."""
    n = shape[-1]
    threads = min(256, -(-n // 128) * 32)
    module("rows.cu").launch(name, int(np.prod(shape[:-1])), threads, *args, n)


def suits(x: Any, ndim: int | None = None) -> bool:
    """The kernels are for float32 on the device. Anything else goes back to the reference."""
    on_device = isinstance(x, cupy.ndarray) and x.dtype == np.float32 and x.size > 0
    return on_device and (x.ndim == ndim if ndim else x.ndim > 0)


def dense(x: Array, shape: tuple[int, ...] | None = None) -> Array:
    """x in C order, with the shape that a kernel is about to take on trust."""
    if shape is not None and x.shape != shape:
        raise ValueError(f"expected an array of shape {shape}, not {x.shape}")
    return cupy.ascontiguousarray(x, np.float32)


def empty(*shape: int) -> Array:
    return cupy.empty(shape, np.float32)


def upload(x: Any, dtype: Any = np.int32) -> Array:
    """Ids, lengths and dropout keys are made on the host. Sending them does not wait."""
    return cupy.asarray(np.ascontiguousarray(x, dtype))
