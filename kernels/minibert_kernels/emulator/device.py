"""The `cuda` module, as a kernel sees it."""

import math
import re
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from minibert_kernels.emulator.arrays import Traced
from minibert_kernels.emulator.report import Site, site_at
from minibert_kernels.emulator.watcher import WARP, Dim3, Watcher

_MOST_SHARED_BYTES = 48 * 1024
# On a GPU, exp(1000) is inf and log(0) is -inf. Python's math would raise.
MATH = SimpleNamespace(**vars(math) | {name: getattr(np, name) for name in ("exp", "log", "sqrt")})


class Wait(NamedTuple):
    """Why a thread has stopped: at a barrier (no mask), or for other lanes of its warp."""

    site: Site
    mask: int | None = None
    value: Any = None
    source: int | None = None  # the lane whose value it wants; None for syncwarp


class Device:
    warpsize = WARP
    threadIdx = blockIdx = Dim3()

    def __init__(
        self, watcher: Watcher, grid: Dim3, block: Dim3, dynamic: int, yield_: Callable[[Wait], Any]
    ) -> None:
        self.gridDim, self.blockDim = grid, block
        self._watcher, self._dynamic, self._yield = watcher, dynamic, yield_
        self.shared_arrays: dict[Site, Traced] = {}  # of the running block
        self.shared = SimpleNamespace(array=self._shared_array)
        self.local = SimpleNamespace(array=self._local_array)
        updates = {"add": np.add, "sub": np.subtract, "max": np.maximum, "min": np.minimum}
        self.atomic = SimpleNamespace(**{name: _atomic(f) for name, f in updates.items()})

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"the emulator has no cuda.{name}")

    @property
    def laneid(self) -> int:
        return self._watcher.thread.lane

    def grid(self, ndim: int) -> Any:
        places = [b * n + t for b, n, t in zip(self.blockIdx, self.blockDim, self.threadIdx)]
        return places[0] if ndim == 1 else tuple(places[:ndim])

    def gridsize(self, ndim: int) -> Any:
        sizes = [blocks * threads for blocks, threads in zip(self.gridDim, self.blockDim)]
        return sizes[0] if ndim == 1 else tuple(sizes[:ndim])

    def fma(self, a: Any, b: Any, c: Any) -> Any:
        return a * b + c

    def syncthreads(self) -> None:
        self._yield(Wait(_caller()))

    def syncwarp(self, mask: int = 0xFFFFFFFF) -> None:
        self._yield(Wait(_caller(), int(mask)))

    def shfl_sync(self, mask: int, value: Any, lane: int) -> Any:
        return self._shuffle(mask, value, lane % WARP)

    def shfl_up_sync(self, mask: int, value: Any, delta: int) -> Any:
        return self._shuffle(mask, value, self.laneid - delta)

    def shfl_down_sync(self, mask: int, value: Any, delta: int) -> Any:
        return self._shuffle(mask, value, self.laneid + delta)

    def shfl_xor_sync(self, mask: int, value: Any, bits: int) -> Any:
        return self._shuffle(mask, value, self.laneid ^ bits)

    def _shuffle(self, mask: int, value: Any, source: int) -> Any:
        source = source if 0 <= source < WARP else self.laneid  # off the end, a lane keeps its own
        return self._yield(Wait(_caller(3), int(mask), value, source))

    def _shared_array(self, shape: Any, dtype: Any) -> Traced:
        if (site := _caller()) not in self.shared_arrays:
            shape = shape or self._dynamic // np.dtype(_numpy_type(dtype)).itemsize
            self.shared_arrays[site] = self._allocate("shared", site, shape, dtype)
            size = sum(array.size * array.dtype.itemsize for array in self.shared_arrays.values())
            if size > _MOST_SHARED_BYTES:
                message = f"{size:,} bytes of shared memory are more than a block's 49,152."
                self._watcher.fault("launch", site, message)
        return self.shared_arrays[site]

    def _local_array(self, shape: Any, dtype: Any) -> Traced:
        return self._allocate("local", _caller(), shape, dtype)

    def _allocate(self, space: str, site: Site, shape: Any, dtype: Any) -> Traced:
        named = re.match(r"(\w+) *=", site.source)
        data, known = np.zeros(shape, _numpy_type(dtype)), np.zeros(shape, bool)
        return Traced(self._watcher, named[1] if named else space, space, data, known)


def _atomic(combine: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def update(array: Traced, index: Any, value: Any) -> Any:
        index = index if type(index) is tuple else (index,)
        if not array.access(index, "atomic"):
            return array.dtype.type(0)
        old = array._data[index]
        array._data[index] = combine(old, value)
        return old

    return update


def _caller(depth: int = 2) -> Site:
    frame = sys._getframe(depth)
    return site_at(frame.f_code, frame.f_lasti)


def _numpy_type(dtype: Any) -> Any:
    return getattr(dtype, "name", dtype)  # Numba's float32 has a name, and NumPy's is a class
