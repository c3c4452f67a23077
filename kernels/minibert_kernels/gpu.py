"""The one import for a Numba CUDA kernel: it runs on a GPU if there is one, or is emulated.

from minibert_kernels.gpu import cuda, float32
"""

import functools
import shutil
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from minibert_kernels.emulator.drawing import draw_accesses
from minibert_kernels.emulator.host import Host, Missing
from minibert_kernels.emulator.launch import run
from minibert_kernels.emulator.rebind import rebind
from minibert_kernels.emulator.report import KernelFault, Launch, NotEmulated
from minibert_kernels.interface import log

__all__ = [
    "KernelFault",
    "Launch",
    "NotEmulated",
    "cuda",
    "draw_accesses",
    "emulate",
    "emulating",
    "float32",
    "float64",
    "has_gpu",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
]

# NumPy's scalar types mean the same to Numba's compiler and to Python.
float32: Any = np.float32
float64: Any = np.float64
int8: Any = np.int8
int16: Any = np.int16
int32: Any = np.int32
int64: Any = np.int64
uint8: Any = np.uint8
uint16: Any = np.uint16
uint32: Any = np.uint32
uint64: Any = np.uint64
_forced: ContextVar[tuple[list[Launch], bool] | None] = ContextVar("emulating", default=None)


def emulate(kernel: Any, grid: Any, block: Any, *args: Any) -> Launch:
    """Run `kernel[grid, block](*args)` on the emulator, and return its faults and its counts.

    The kernel may come from `numba.cuda.jit`, or from ours.
    """
    return run(kernel, (grid, block), args, count=True)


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
        if _numba_cuda().is_available():
            return True
        cause = _numba_cuda().cuda_error() or "it finds no toolkit"
    except Exception as error:  # no Numba, no driver, or a toolkit that does not load
        cause = f"{type(error).__name__}: {error}"
    if shutil.which("nvidia-smi"):  # which comes with the driver
        log.warning(
            f"Kernels will be emulated. There is an NVIDIA driver, but Numba cannot use it "
            f"({' '.join(str(cause).split())[:400]}); `minibert info` checks the installation."
        )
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
    def __init__(self, function: Any, signature: Any, options: dict[str, Any]) -> None:
        self.py_func, self._signature, self._options = function, signature, options
        self.__name__, self.__doc__ = function.__name__, function.__doc__

    def __getitem__(self, shape: tuple[Any, ...]) -> Callable[..., None]:
        if not isinstance(shape, tuple) or not 2 <= len(shape) <= 4:
            self()
        if _emulated():
            return functools.partial(self._emulate, shape)
        return functools.partial(self._launch, lambda: self._compiled[shape])

    def forall(self, ntasks: int, tpb: int = 0, stream: Any = 0, sharedmem: int = 0) -> Any:
        """A launch of at least `ntasks` threads, in blocks of `tpb` or of the driver's choice."""
        if not _emulated():
            launch = functools.partial(self._compiled.forall, ntasks, tpb, stream, sharedmem)
            return functools.partial(self._launch, launch)
        tpb = tpb or 1024
        return self[-(-ntasks // tpb), tpb, stream, sharedmem] if ntasks else lambda *args: None

    def __call__(self, *args: Any) -> None:
        raise TypeError(f"Launch a kernel as {self.__name__}[blocks, threads](...).")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "py_func":
            return object.__getattribute__(self, name)
        if _emulated():
            raise Missing(f"a kernel's .{name}")
        return getattr(self._compiled, name)

    def _emulate(self, shape: tuple[Any, ...], *args: Any) -> None:
        launches, count = _forced.get() or ([], False)
        launches.append(run(self, shape, args, count))
        if launches[-1].faults:
            raise KernelFault(launches[-1])

    def _launch(self, configure: Callable[[], Any], *args: Any) -> None:
        to_device = _numba_cuda().to_device
        moved = [to_device(np.array(a, order="C")) if type(a) is np.ndarray else a for a in args]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Grid size")  # small launches are what lessons use
            configure()(*moved)
        for host, device in zip(args, moved):
            if device is not host and host.flags.writeable:
                host[...] = device.copy_to_host()

    @functools.cached_property
    def _compiled(self) -> Any:
        real = _numba_cuda()

        def replace(value: Any) -> Any:
            return real if value is cuda else value._compiled if type(value) is _Kernel else value

        return real.jit(self._signature, **self._options)(rebind(self.py_func, replace))


class _Cuda:
    """The host's side of `numba.cuda`. Inside a kernel, the name means the device's side."""

    __name__ = "numba.cuda"

    def jit(self, function: Any = None, **options: Any) -> Any:
        if hasattr(function, "__code__"):
            return _Kernel(function, None, options)
        return functools.partial(_Kernel, signature=function, options=options)

    def is_available(self) -> bool:
        return has_gpu()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "py_func":  # only being asked what it is
            raise AttributeError(name)
        return getattr(Host() if _emulated() else _numba_cuda(), name)


cuda: Any = _Cuda()
