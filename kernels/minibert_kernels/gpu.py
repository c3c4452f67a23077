"""The one import for a Numba CUDA kernel: it runs on a GPU if there is one, or is emulated.

from minibert_kernels.gpu import cuda, float32
"""

import functools
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from minibert_kernels.emulator.arrays import DeviceArray
from minibert_kernels.emulator.drawing import draw_accesses
from minibert_kernels.emulator.launch import run
from minibert_kernels.emulator.rebind import rebind
from minibert_kernels.emulator.report import KernelFault, Launch

__all__ = [
    "KernelFault",
    "Launch",
    "cuda",
    "draw_accesses",
    "emulate",
    "emulating",
    "float32",
    "has_gpu",
    "int32",
    "uint32",
]

# NumPy's scalar types mean the same to Numba's compiler and to Python.
float32: Any = np.float32
int32: Any = np.int32
uint32: Any = np.uint32
_forced: ContextVar[tuple[list[Launch], bool] | None] = ContextVar("emulating", default=None)


def emulate(kernel: Any, grid: Any, block: Any, *args: Any) -> Launch:
    """Run `kernel[grid, block](*args)` on the emulator, and return its faults and its counts.

    The kernel may come from `numba.cuda.jit`, or from ours.
    """
    return run(kernel.py_func, grid, block, args, count=True)


@contextmanager
def emulating(*, count: bool = True) -> Iterator[list[Launch]]:
    """Emulate every launch in this block, even beside a GPU. Yields a list of their reports."""
    launches: list[Launch] = []
    token = _forced.set((launches, count))
    try:
        yield launches
    finally:
        _forced.reset(token)


@functools.cache
def has_gpu() -> bool:
    """Can Numba run kernels on a GPU here?"""
    try:
        return bool(_numba_cuda().is_available())
    except Exception:  # no Numba, no driver, or a toolkit that does not load
        return False


def _numba_cuda() -> Any:
    """The only import of Numba's CUDA module, whose name its successor changes."""
    if "row_stack" not in vars(np):  # NumPy 2.5 dropped it, and numba-cuda 0.30 still asks
        vars(np)["row_stack"] = np.vstack
    from numba import cuda

    return cuda


def _emulated() -> bool:
    return _forced.get() is not None or not has_gpu()


class _Kernel:
    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self.py_func, self._options, self.__doc__ = function, options, function.__doc__

    def __getitem__(self, shape: tuple[Any, ...]) -> Callable[..., None]:
        return functools.partial(self._emulate if _emulated() else self._launch, shape)

    def __call__(self, *args: Any) -> None:
        raise TypeError(f"Launch a kernel as {self.py_func.__name__}[blocks, threads](...).")

    def _emulate(self, shape: tuple[Any, ...], *args: Any) -> None:
        launches, count = _forced.get() or ([], False)
        launches.append(run(self.py_func, shape[0], shape[1], args, count, *shape[3:]))
        if launches[-1].faults:
            raise KernelFault(launches[-1])

    def _launch(self, shape: tuple[Any, ...], *args: Any) -> None:
        to_device = _numba_cuda().to_device
        moved = [to_device(np.array(a, order="C")) if type(a) is np.ndarray else a for a in args]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Grid size")  # small launches are what lessons use
            self._compiled[shape](*moved)
        for host, device in zip(args, moved):
            if device is not host and host.flags.writeable:
                host[...] = device.copy_to_host()

    @functools.cached_property
    def _compiled(self) -> Any:
        real = _numba_cuda()

        def replace(value: Any) -> Any:
            return real if value is cuda else value._compiled if type(value) is _Kernel else value

        return real.jit(**self._options)(rebind(self.py_func, replace))


class _Cuda:
    """The host's side of `numba.cuda`. Inside a kernel, the name means the device's side."""

    __name__ = "numba.cuda"

    def jit(self, function: Any = None, **options: Any) -> Any:
        if not hasattr(function, "__code__"):  # options, or a signature, which we infer instead
            return lambda function: _Kernel(function, options)
        return _Kernel(function, options)

    def to_device(self, array: Any) -> Any:
        return DeviceArray(np.array(array), True) if _emulated() else _numba_cuda().to_device(array)

    def device_array(self, shape: Any, dtype: Any = np.float64) -> Any:
        if _emulated():
            return DeviceArray(np.zeros(shape, dtype), False)
        return _numba_cuda().device_array(shape, dtype)

    def device_array_like(self, array: Any) -> Any:
        return self.device_array(array.shape, array.dtype)

    def synchronize(self) -> None:
        if not _emulated():
            _numba_cuda().synchronize()


cuda: Any = _Cuda()
