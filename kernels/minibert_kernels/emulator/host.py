"""The `cuda` module as the host sees it, when there is no device. Work is done as it is given."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from minibert_kernels.emulator.memory import Memory
from minibert_kernels.emulator.report import NotEmulated
from minibert_kernels.interface import Array


class Missing(NotEmulated, AttributeError):
    """So that `hasattr` says no."""


class _Lacks:
    def __getattr__(self, name: str) -> Any:
        raise Missing(f"{type(self).__name__}.{name}")


class DeviceArray(_Lacks):
    """What `cuda.to_device` and `cuda.device_array` give."""

    def __init__(self, data: Array, memory: Memory) -> None:
        self._data, self._memory = data, memory
        self.shape, self.dtype, self.size, self.ndim = data.shape, data.dtype, data.size, data.ndim
        self.strides, self.nbytes = data.strides, data.nbytes

    def copy_to_host(self, to: Any = None, stream: Any = 0, *, ary: Any = None) -> Array:
        if (to := ary if to is None else to) is None:  # `ary` is Numba's name for it
            return self._data.copy("K")
        self._require_like(to)
        to[...] = self._data.reshape(to.shape)
        return to

    def copy_to_device(self, ary: Any, stream: Any = 0) -> None:
        self._require_like(ary)
        self[...] = ary.reshape(self.shape)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.array(self._data, dtype)

    def __len__(self) -> int:
        return len(self._data)

    def __getitem__(self, index: Any) -> Any:
        part = self._data[index]
        return self._view(part) if isinstance(part, np.ndarray) else part

    def __setitem__(self, index: Any, value: Any) -> None:
        index = index if isinstance(index, tuple) else (index,)
        part = self._view(self._data[index if ... in index else (*index, ...)])._data
        known = value._memory.written_in(value._data) if isinstance(value, DeviceArray) else None
        part[...] = value
        self._memory.written_in(part)[...] = 1 if known is None else known[..., :1]

    def reshape(self, *shape: Any, order: Any = "C") -> "DeviceArray":
        return self._view(self._data.reshape(*shape, order=order))

    def ravel(self, order: Any = "C", stream: Any = 0) -> "DeviceArray":
        return self.reshape(-1, order=order)

    def view(self, dtype: Any) -> "DeviceArray":
        return self._view(self._data.view(dtype))

    def is_c_contiguous(self) -> bool:
        return self._data.flags.c_contiguous

    def is_f_contiguous(self) -> bool:
        return self._data.flags.f_contiguous

    def _view(self, data: Array) -> "DeviceArray":
        if data.size and not np.may_share_memory(data, self._data):
            raise ValueError("That would copy the device array; use copy_to_host() first.")
        return DeviceArray(data, self._memory)

    def _require_like(self, other: Any) -> None:
        if other.dtype != self.dtype:
            raise TypeError(f"A copy needs one dtype, not {self.dtype} and {other.dtype}.")
        if [n for n in other.shape if n != 1] != [n for n in self.shape if n != 1]:
            raise ValueError(f"A copy needs one shape, not {self.shape} and {other.shape}.")


class Stream(_Lacks):
    def synchronize(self) -> None:
        """Everything is done already."""

    def auto_synchronize(self) -> AbstractContextManager["Stream"]:
        return nullcontext(self)


class Event(_Lacks):
    """It has no `elapsed_time`, since the emulator's time says nothing of a GPU's."""

    def record(self, stream: Any = 0) -> None:
        """Everything is done already."""

    wait = synchronize = record

    def query(self) -> bool:
        return True


class Host:
    def __getattr__(self, name: str) -> Any:
        raise Missing(f"cuda.{name} on the host")

    def to_device(self, array: Any, stream: Any = 0, copy: bool = True, to: Any = None) -> Any:
        data = np.array(array)
        if to is None and copy:
            return DeviceArray(data, Memory("global", data))
        to = self.device_array_like(data) if to is None else to
        if copy:
            to.copy_to_device(data)
        return to

    def device_array(
        self, shape: Any, dtype: Any = np.float64, strides: Any = None, order: Any = "C",
        stream: Any = 0,
    ) -> DeviceArray:  # fmt: skip
        data = self.pinned_array(shape, dtype, strides, order)
        return DeviceArray(data, Memory("global", data, bytearray(data.nbytes)))

    def device_array_like(self, array: Any, stream: Any = 0) -> DeviceArray:
        return self.device_array(array.shape, array.dtype)

    def pinned_array(
        self, shape: Any, dtype: Any = np.float64, strides: Any = None, order: Any = "C", **_: Any
    ) -> Array:
        if strides is not None:
            raise NotEmulated("an allocation with strides", "Give its order.")
        data = np.zeros(shape, getattr(dtype, "name", dtype), order)  # Numba's float32 has a name
        if data.dtype.kind == "f":
            data.fill(np.nan)  # so that an element that nothing writes will show
        return data

    def pinned_array_like(self, array: Any, **_: Any) -> Array:
        return self.pinned_array(array.shape, array.dtype)

    mapped_array = managed_array = pinned_array
    mapped_array_like = pinned_array_like

    def pinned(self, *arrays: Array) -> AbstractContextManager[None]:
        return nullcontext()

    defer_cleanup = pinned

    def stream(self) -> Stream:
        return Stream()

    default_stream = legacy_default_stream = per_thread_default_stream = stream

    def event(self, timing: bool = True) -> Event:
        return Event()

    def synchronize(self) -> None:
        """Everything is done already."""
