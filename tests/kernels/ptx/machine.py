"""A pretend GPU: the stand-in takes CuPy's place, and Numba's launches execute their PTX."""

import sys
from contextlib import contextmanager

import numpy as np
import pytest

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


def forget_the_backends(patch):
    for name, empty in ("_loaded", {}), ("_broken", {}), ("_warned", set()):
        patch.setattr(loading, name, empty)


@contextmanager
def pretend_gpu():
    cuda = gpu._numba_cuda()
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "cupy", strict_cupy)
        forget_the_backends(patch)
        patch.setattr(gpu, "has_gpu", lambda: True)
        patch.setattr(cuda, "to_device", lambda x: NumbaArray(x.copy()))
        patch.setattr(cuda.dispatcher.CUDADispatcher, "__getitem__", launch_numba)
        yield
