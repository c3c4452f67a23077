"""Compile one small kernel before any is relied on.

It takes every path by which we reach into Numba. So a Numba that has changed fails here, where the
reference can still stand in, and not in the middle of a backward pass.
"""

import numpy as np

from minibert_kernels.cpu.buffers import address_of
from minibert_kernels.cpu.functions import exp
from minibert_kernels.cpu.launch import Kernel
from minibert_kernels.cpu.simd import Floats, absolute, load, prefetch, store


@Kernel
def _trial(task: int, scratch: Floats, x: Floats, n: int) -> None:
    prefetch(x)
    store(x + task, exp(0 - absolute(load(x + task, n))), n)


def run() -> None:
    if address_of(x := np.ones(3)) != x.ctypes.data:
        raise RuntimeError("NumPy's arrays are not laid out as expected")
    _trial.compile()
