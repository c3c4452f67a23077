"""The `cuda` module, as a kernel sees it."""

import difflib
import functools
import math
import re
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from minibert_kernels.emulator.arrays import Traced
from minibert_kernels.emulator.atomics import atomics
from minibert_kernels.emulator.bytecode import Site, call_path, caller
from minibert_kernels.emulator.functions import Cast, dtype_name, float_type, of_numbers
from minibert_kernels.emulator.memory import Memory
from minibert_kernels.emulator.numbers import (
    TYPES,
    Constant,
    Int32,
    Int64,
    UInt32,
    UInt64,
    cast,
    common_type,
    plain,
)
from minibert_kernels.emulator.report import NotEmulated, uncompilable
from minibert_kernels.emulator.threads import WARP, Dim3, Thread, Wait
from minibert_kernels.emulator.warps import WarpFunctions, integer
from minibert_kernels.emulator.watcher import Watcher

MOST_SHARED_BYTES = 48 * 1024
# What else Numba offers a kernel. The last two patterns are cache hints and vector types.
_LACKING = re.compile(
    r"random|libdevice|b?f(p|loat)?(8|16)|literal(_unroll)?|types|u?int[cp_]|(float|bool)_|boolean"
    r"|double|[iuf][1248]|ld(c[agsv]|lu)|st(c[gs]|w[bt])|(u?int|float)\d+x\d"
    r"|(u?(char|short|int|long|longlong)|float|double)[1-4]"
)


class Namespace:
    """A part of `cuda`, whose names are checked before the kernel runs."""

    described_as = "part of cuda"

    def __init__(self, path: str, **names: Any) -> None:
        vars(self).update({"_path": path} | names)

    def __getitem__(self, index: Any) -> Any:
        raise uncompilable(f"an index on {self._path}")

    def __getattr__(self, name: str) -> Any:
        if self._path == "cuda" and name in TYPES:
            return Cast(name)
        if self._path == "cuda" and _LACKING.fullmatch(name):
            if name == "random":
                raise NotEmulated("cuda.random", "Draw the numbers with NumPy, and pass them in.")
            raise NotEmulated(f"cuda.{name}")
        known = [known for known in dir(self) if not known.startswith("_")]
        guesses = "".join(
            f"; is it {guess}?" for guess in difflib.get_close_matches(name, known, 1)
        )
        raise uncompilable(f"{self._path}.{name}, which kernels do not have{guesses}")


class Device(Namespace, WarpFunctions):
    warpsize = laneid = Int32(WARP)

    def __init__(
        self, watcher: Watcher, grid: Dim3, block: Dim3, dynamic: int, wait: Callable[[Wait], Any]
    ) -> None:
        super().__init__("cuda")
        self._watcher, self._wait, self._dynamic = watcher, wait, dynamic
        self._grid, self._block = grid, block
        self.gridDim, self.blockDim = _axes("gridDim", grid), _axes("blockDim", block)
        self.blockIdx, self.threadIdx = _axes("blockIdx", Dim3()), _axes("threadIdx", Dim3())
        self.shared = Namespace("cuda.shared", array=self._shared_array)
        self.local = Namespace("cuda.local", array=self._local_array)
        self.const = Namespace("cuda.const", array_like=lambda ndarray: ndarray)
        self.atomic = Namespace("cuda.atomic", **atomics(watcher, wait))
        group = SimpleNamespace(sync=lambda: self._meet("grid") and None)
        self.cg = Namespace("cuda.cg", this_grid=lambda: group)

    def _become(self, thread: Thread) -> None:
        self.threadIdx.__dict__ = _coordinates("threadIdx", thread.index)
        self.blockIdx.__dict__ = _coordinates("blockIdx", thread.block.index)
        self._watcher.thread, self.laneid = thread, Int32(thread.lane)

    def grid(self, ndim: int) -> Any:
        thread = self._watcher.thread
        places = zip(thread.block.index, self._block, thread.index)
        return _first(ndim, [Int64(block * size + own) for block, size, own in places])

    def gridsize(self, ndim: int) -> Any:
        return _first(ndim, [Int64(blocks * size) for blocks, size in zip(self._grid, self._block)])

    # Barriers and fences.

    def syncthreads(self) -> None:
        self._meet("block")

    def syncthreads_count(self, predicate: Any) -> Any:
        return Int32(sum(self._meet("block", predicate)))

    def syncthreads_and(self, predicate: Any) -> Any:
        return Int32(all(self._meet("block", predicate)))

    def syncthreads_or(self, predicate: Any) -> Any:
        return Int32(any(self._meet("block", predicate)))

    def _meet(self, among: str, predicate: Any = 0) -> Any:
        """A comparison is taken as a vote, though numba-cuda 0.30 wants int() round it."""
        path = call_path()
        return self._wait(Wait(path[0], among, integer(predicate, "a vote") != 0, path=path))

    def threadfence(self) -> None:
        self._watcher.thread.fence(self._watcher.tick(), None)

    def threadfence_block(self) -> None:
        self._watcher.thread.fence(self._watcher.tick(), self._watcher.thread.block)

    threadfence_system = threadfence

    def nanosleep(self, ns: int) -> None:
        """Nothing here takes time."""

    # Numbers and their bits.

    def fma(self, a: Any, b: Any, c: Any) -> Any:
        return _fma(a, b, c)

    def cbrt(self, a: Any) -> Any:
        return cast(float_type(type(a)), math.cbrt(plain(a)))

    def selp(self, test: Any, a: Any, b: Any) -> Any:
        if len({common_type(type(x)) for x in (a, b) if isinstance(x, (int, float))}) > 1:
            raise uncompilable("cuda.selp of two values of different types")
        return a if test else b

    def popc(self, x: Any) -> Any:
        return common_type(type(x))(_bits(x).count("1"))

    def clz(self, x: Any) -> Any:
        return common_type(type(x))((_bits(x) + "1").index("1"))

    def ffs(self, x: Any) -> Any:
        return UInt32(_bits(x)[::-1].find("1") + 1)

    def brev(self, x: Any) -> Any:
        kind = UInt64 if type(x) is UInt64 else UInt32
        return kind(int(_bits(cast(kind, x))[::-1], 2))

    # Memory.

    def _shared_array(self, shape: Any, dtype: Any, alignment: Any = None) -> Traced:
        site, shared = caller(), self._watcher.thread.block.shared
        if (key := (site, shape, dtype)) in shared:
            return shared[key]
        if isinstance(shape, Constant) and shape == 0:  # every such array is the same memory
            if "dynamic" not in shared:
                shared["dynamic"] = self._allocate("shared", site, self._dynamic, "uint8")
            whole, size = shared["dynamic"], np.dtype(dtype_name(dtype)).itemsize
            data = whole.data[: self._dynamic // size * size].view(dtype_name(dtype))
            shared[key] = Traced(self._watcher, _name(site, "shared"), data, whole.memory)
            whole.memory.dynamic_arrays += 1
        else:
            shared[key] = self._allocate("shared", site, _shape(shape), dtype_name(dtype))
        dynamic = shared["dynamic"].memory if "dynamic" in shared else None
        size = self._dynamic + sum(
            a.data.nbytes for a in shared.values() if a.memory is not dynamic
        )
        if size > MOST_SHARED_BYTES:
            message = f"{size:,} bytes of shared memory are more than a block's 49,152."
            self._watcher.fault("launch", site, message)
        return shared[key]

    def _local_array(self, shape: Any, dtype: Any, alignment: Any = None) -> Traced:
        return self._allocate("local", caller(), _shape(shape), dtype_name(dtype))

    def _allocate(self, space: str, site: Site, shape: Any, dtype: str) -> Traced:
        data = np.zeros(shape, dtype)
        memory = Memory(space, data, bytearray(data.nbytes))
        return Traced(self._watcher, _name(site, space), data, memory)


@functools.lru_cache(maxsize=4096)
def _coordinates(name: str, place: Dim3) -> dict[str, Any]:
    return dict(zip("xyz", map(Int32, place)), _path=f"cuda.{name}")


def _axes(name: str, place: Dim3) -> Any:
    return Namespace(name, **_coordinates(name, place))


def _first(ndim: Any, values: list[Any]) -> Any:
    if type(ndim) is not Constant or not 1 <= (count := int(ndim)) <= 3:
        raise uncompilable("a number of dimensions other than the constant 1, 2 or 3")
    return values[0] if count == 1 else tuple(values[:count])


@of_numbers
def _fma(*abc: Any) -> Any:
    a, b, c = map(float, abc)  # the product of two float32s is exact in float64
    return cast(float_type(*map(type, abc)), a * b + c)


def _bits(x: Any) -> str:
    number, width = integer(x, "a pattern of bits"), common_type(type(x)).bits
    return f"{number % (1 << width):0{width}b}"


def _name(site: Site, space: str) -> str:
    return named[1] if (named := re.match(r"(\w+) *=", site.source)) else space


def _shape(shape: Any) -> tuple[int, ...]:
    sizes = shape if isinstance(shape, tuple) else (shape,)
    if any(type(size) is not Constant for size in sizes):
        raise uncompilable(
            "an array whose shape is not constant integers; work it out, even TILE + 1, "
            "outside the kernel"
        )
    if min(sizes := tuple(map(int, sizes))) < 1:
        raise uncompilable(f"an array of the shape {sizes}")
    return sizes
