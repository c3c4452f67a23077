"""Compile the C++ kernels, and send every launch through one checker.

CuPy passes an array as a bare pointer and a Python number as 64 bits, whatever the kernel expects.
So each argument is checked, or converted, against the kernel's own declaration.
"""

import functools
import math
from typing import Any, TypeAlias

import cupy
import numpy as np

from minibert_kernels.cuda.sources import ELEMENTS, declarations, source
from minibert_kernels.interface import Array, blocks

Sizes: TypeAlias = int | tuple[int, ...]
_TYPES = {"float": np.float32, "int": np.int32, "unsigned": np.uint32, "long long": np.int64}
_NULL = np.uint64(0)


class Module:
    def __init__(self, code: str, element: str) -> None:
        self._module = cupy.RawModule(code=code, options=("--std=c++17",))
        types = _TYPES | {"Element": ELEMENTS[element]}
        self._parameters = {
            name: [(types[kind], star, label) for kind, star, label in parameters]
            for name, parameters in declarations(code).items()
        }
        self._function = functools.cache(self._module.get_function)

    def launch(self, name: str, grid: Sizes, block: Sizes, *args: Any) -> None:
        """None is a null pointer."""
        checked: list[Any] = []
        for (kind, pointer, label), arg in zip(self._parameters[name], args, strict=True):
            if not pointer:
                checked.append(kind(arg))
            elif arg is None:
                checked.append(_NULL)
            elif isinstance(arg, cupy.ndarray) and arg.dtype == kind and arg.flags.c_contiguous:
                checked.append(arg)
            else:
                raise TypeError(f"{name}: {label} must be a contiguous {kind.__name__} CuPy array")
        self._function(name)(_as_tuple(grid), _as_tuple(block), tuple(checked))


def _as_tuple(sizes: Sizes) -> tuple[int, ...]:
    return sizes if isinstance(sizes, tuple) else (sizes,)


@functools.cache
def module(file: str, element: str = "float32", **constants: int) -> Module:
    return Module(source(file, element, **constants), element)


def threads_for(columns: int, each: int = 4, most: int = 256) -> int:
    """Whole warps, in which a thread has about `each` columns."""
    return min(most, 32 * blocks(columns, 32 * each))


def per_row(name: str, shape: tuple[int, ...], *args: Any) -> None:
    """Launch a kernel of rows.cu with a block for each row, whose length is its last argument."""
    module("rows.cu").launch(name, math.prod(shape[:-1]), threads_for(shape[-1]), *args, shape[-1])


def suits(x: Any, ndim: int | None = None) -> bool:
    """The operations take float32 on the device. Anything else goes back to the reference."""
    on_device = isinstance(x, cupy.ndarray) and x.dtype == np.float32 and x.size > 0
    return on_device and (x.ndim == ndim if ndim else x.ndim > 0)


def dense(x: Array, shape: tuple[int, ...] | None = None) -> Array:
    """x in C order, with the shape that a kernel is about to take on trust."""
    if shape is not None and x.shape != shape:
        raise ValueError(f"expected an array of shape {shape}, not {x.shape}")
    return cupy.ascontiguousarray(x, np.float32)


def aligned(x: Array, shape: tuple[int, ...] | None = None) -> Array:
    """The same, for a kernel that reads 16 bytes at a time. A view may start anywhere."""
    x = dense(x, shape)
    return x.copy() if address(x) % 16 else x


def address(x: Any) -> int:
    return x.data.ptr


def empty(*shape: int, element: str = "float32") -> Array:
    return cupy.empty(shape, ELEMENTS[element])
