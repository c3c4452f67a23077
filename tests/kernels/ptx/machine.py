"""A pretend GPU: the stand-in takes CuPy's place, and Numba's launches execute their PTX."""

import sys
from contextlib import ExitStack, contextmanager
from unittest import mock

import numpy as np

from minibert.backends import loading
from minibert_kernels import gpu
from tests.kernels.ptx import compilers, execute, strict_cupy, translate

launched = set()  # the Numba kernels so far, each with its signature


class NumbaArray(strict_cupy.ndarray):
    def copy_to_host(self):
        return self.get()


def flattened(args):
    for x in args:
        if isinstance(x, np.ndarray):  # owner, parent, size, item size, data, shape, strides
            yield from [*np.int64([0, 0, x.size, x.itemsize]), x, *np.int64(x.shape + x.strides)]
        elif isinstance(x, tuple):
            yield from flattened(x)
        else:
            yield np.array(0 if x is None else x)[()]


def launch_numba(dispatcher, shape):
    def run(*args):
        import numba

        args = strict_cupy._unwrap(args)
        signature = tuple(map(numba.typeof, args))
        launched.add((dispatcher, signature))
        ptx = compilers.numba_to_ptx(dispatcher, signature)
        (name,) = translate.entries(ptx)
        execute.launch(ptx, name, *shape[:2], list(flattened(args)), *shape[3:])

    return run


@contextmanager
def pretend_cupy(sm=80, executes=True):
    """The backend is loaded afresh. If nothing is executed, its first use cannot be checked."""
    fresh = {"_loaded": {}, "_broken": {}, "_checked": {}, "_warned": set()}
    fresh["FIRST_USE_CHECKS"] = loading.FIRST_USE_CHECKS if executes else []
    device, real = strict_cupy.device, sys.modules.get("cupy")
    sys.modules["cupy"] = strict_cupy
    try:
        patch = mock.patch.multiple
        with patch(loading, **fresh), patch(device, sm=sm, executes=executes):
            yield device
    finally:
        sys.modules.pop("cupy")
        sys.modules.update({"cupy": real} if real else {})


@contextmanager
def pretend_gpu():
    cuda = gpu._numba_cuda()
    with ExitStack() as stack:
        for owner, name, value in (
            (gpu, "has_gpu", lambda: True),
            (cuda, "to_device", lambda x: NumbaArray(x.copy())),
            (cuda.dispatcher.CUDADispatcher, "__getitem__", launch_numba),
        ):
            stack.enter_context(mock.patch.object(owner, name, value))
        yield stack.enter_context(pretend_cupy())
