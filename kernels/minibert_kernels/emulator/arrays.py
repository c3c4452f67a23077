"""Arrays that report every access."""

import operator
import sys
from typing import Any

import numpy as np

from minibert_kernels.emulator.report import Site
from minibert_kernels.emulator.watcher import Watcher
from minibert_kernels.interface import Array


class DeviceArray:
    """What `cuda.to_device` and `cuda.device_array` give when there is no device."""

    def __init__(self, data: Array, initialised: bool) -> None:
        self._data, self._known = data, np.full(data.shape, initialised)
        self.shape, self.dtype, self.size, self.ndim = data.shape, data.dtype, data.size, data.ndim
        if not initialised and data.dtype.kind == "f":
            data.fill(np.nan)

    def copy_to_host(self, to: Array | None = None) -> Array:
        if to is None:
            return self._data.copy()
        to[...] = self._data
        return to


class Traced:
    """An array as a kernel sees it. `known` marks the elements that have been written."""

    def __init__(
        self, watcher: Watcher, name: str, space: str, data: Array, known: Array | None = None
    ) -> None:
        self._watcher, self._data, self._known = watcher, data, known
        self.name, self.space, self.writable = name, space, data.flags.writeable
        self.shape, self.dtype, self.size, self.ndim = data.shape, data.dtype, data.size, data.ndim
        self._start, self._strides = data.ctypes.data, data.strides
        self.base = self._start  # counted as aligned, as a device's allocations are

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        index = index if type(index) is tuple else (index,)
        if len(index) < self.ndim or slice in map(type, index):
            return self._view(index)
        return self._data[index] if self.access(index, "read") else self.dtype.type(0)

    def __setitem__(self, index: Any, value: Any) -> None:
        index = index if type(index) is tuple else (index,)
        if self.access(index, "write"):
            self._data[index] = value

    def access(self, index: tuple[Any, ...], how: str) -> bool:
        """Check and record an access by the caller's caller. Returns whether it is in bounds."""
        if len(index) != self.ndim:
            raise IndexError(
                f"{self.name} has {self.ndim} dimension(s), and needs an index for each"
            )
        address = self._start
        for i, size, stride in zip(index, self.shape, self._strides):
            if not 0 <= i < size:  # Numba would wrap x[-1] round, which is seldom what was meant
                self._fault("out of bounds", index, f"but its shape is {self.shape}")
                return False
            address += operator.index(i) * stride
        if self._known is not None:
            if how != "write" and not self._known[index]:
                self._fault("uninitialised", index, "which nothing has written yet")
            self._known[index] |= how != "read"
        if self.space != "local":
            frame = sys._getframe(2)
            self._watcher.touch(self, index, address, (frame.f_code, frame.f_lasti), how)
        return True

    def _view(self, index: tuple[Any, ...]) -> "Traced":
        if any(type(i) is not slice and not 0 <= i < n for i, n in zip(index, self.shape)):
            self._fault("out of bounds", index, f"but its shape is {self.shape}")
            index = tuple(i if type(i) is slice else 0 for i in index)
        known = None if self._known is None else self._known[index]
        view = Traced(self._watcher, f"a view of {self.name}", self.space, self._data[index], known)
        view.base = self.base
        return view

    def _fault(self, kind: str, index: tuple[Any, ...], reason: str) -> None:
        frame, watcher = sys._getframe(3), self._watcher
        where = ", ".join(map(str, index))
        message = f"{watcher.thread} uses {self.name}[{where}], {reason}."
        watcher.fault(kind, Site(frame.f_code, frame.f_lasti), message)
