"""Turn a Python function into a kernel that runs on all the cores, much as a CUDA kernel does.

    @Kernel
    def double(task: int, scratch: Floats, x: Floats, n: int): ...

    double(tasks, array, n)

Every launch goes through `Kernel.__call__`, which checks each array's type and layout.
"""

import struct
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from minibert_kernels.cpu.buffers import address_of
from minibert_kernels.cpu.compiler import compile_function, helper, with_names
from minibert_kernels.cpu.simd import Floats, Pointer
from minibert_kernels.cpu.threads import pool
from minibert_kernels.interface import Array


class Kernel:
    def __init__(self, body: Callable[..., None]) -> None:
        self._body, self._address = body, 0
        kinds = list(body.__annotations__.values())[2:-1]  # not task, scratch or the result
        numbers = {int: types.int64, bool: types.int64, float: types.float32}
        self._kinds = [numbers.get(kind, kind) for kind in kinds]
        self._pack = struct.Struct("".join("f4x" if k is float else "q" for k in kinds)).pack
        self._arrays = [
            (i, np.dtype(k.dtype.name)) for i, k in enumerate(kinds) if type(k) is Pointer
        ]

    def __call__(self, tasks: int, *args: Any, scratch: int = 0) -> None:
        """Run `tasks` tasks, with `scratch` floats for each thread. None is a null pointer."""
        words = list(args)
        for index, dtype in self._arrays:
            if (array := args[index]) is None:
                words[index] = 0
            elif isinstance(array, np.ndarray) and array.dtype == dtype and array.flags.forc:
                words[index] = address_of(array)
            else:
                raise TypeError(f"{self._body.__name__} needs contiguous {dtype} at {index}")
        pool().run(self._address or self.compile(), tasks, self._pack(*words), scratch)

    def variant(self, label: str, **names: Any) -> "Kernel":
        """The same loops around other helpers, which stand in for those of the given names."""
        return Kernel(with_names(self._body, label, **names))

    def compile(self) -> int:
        """The address of its machine code. A launch would see to this by itself."""
        self._address = self._address or self._compile()
        return self._address

    def _compile(self) -> int:
        # A fresh copy of _entry whose globals name this kernel: Numba cannot cache a closure.
        names = {
            "__name__": __name__,
            "_body": helper(self._body),
            "_unpack": _unpacker(self._kinds),
        }
        entry = FunctionType(_entry.__code__, names, self._body.__name__)
        entry.__qualname__ = self._body.__qualname__
        return compile_function(entry, types.void(types.int64, types.int64, Floats))


def _entry(arguments: int, task: int, scratch: Floats) -> None:
    _body(task, scratch, *_unpack(arguments))  # type: ignore[name-defined]  # noqa: F821


def _unpacker(kinds: list[Any]) -> Any:
    @intrinsic
    def unpack(_: Any, address: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            values = []
            for index, kind in enumerate(kinds):  # eight bytes each
                place = builder.add(args[0], ir.IntType(64)(8 * index))
                pointer = builder.inttoptr(place, context.get_value_type(kind).as_pointer())
                values.append(builder.load(pointer))
            return context.make_tuple(builder, signature.return_type, values)

        return types.Tuple(kinds)(address), emit

    return unpack


def dense(x: Array, shape: tuple[int, ...] | None = None) -> Array:
    """x as C-ordered float32, with the shape that a kernel is about to take on trust."""
    if shape is not None and x.shape != shape:
        raise ValueError(f"expected an array of shape {shape}, not {x.shape}")
    return np.ascontiguousarray(x, np.float32)


def suits(x: Array, ndim: int | None = None) -> bool:
    """The kernels are for float32. Anything else goes back to the reference."""
    return x.dtype == np.float32 and x.size > 0 and (x.ndim == ndim if ndim else x.ndim > 0)


def row_blocks(rows: int, width: int) -> tuple[int, int]:
    """How many tasks, and rows in each. It ignores the thread count, and so do our sums."""
    block = max(8192 // width, rows // 64, 1)
    return -(-rows // block), block
