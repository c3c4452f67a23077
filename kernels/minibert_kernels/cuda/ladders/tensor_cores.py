"""The matmul ladder's top three rungs, whose kernels are the C++ of source/matmul.cu.

They round their inputs to float16. They need a GPU and CuPy, since the emulator cannot run C++.
"""

from collections.abc import Callable

import numpy as np

from minibert_kernels.cuda.diagnosis import require_device
from minibert_kernels.interface import Array, Result, blocks

SIDE, STEP, THREADS = 128, 32, 256  # as in the source


def padded(x: Array) -> Array:
    """A stack of matrices in whole tiles of float16, on the device. A kernel then has no edges."""
    import cupy

    count, rows, k = x.shape
    whole = cupy.zeros((count, SIDE * blocks(rows, SIDE), STEP * blocks(k, STEP)), np.float16)
    whole[:, :rows, :k] = cupy.asarray(x)
    return whole.view(np.uint16)


def launch(kernel: str, a: Array, b: Array) -> Array:
    """a @ b transposed, for two padded stacks."""
    from minibert_kernels.cuda.launch import empty, module

    (count, m, k), n = a.shape, b.shape[1]
    c, grid = empty(count, m, n), (n // SIDE, m // SIDE, count)
    module("matmul.cu", "float16").launch(kernel, grid, THREADS, c, a, b, k)
    return c


def _rung(kernel: str) -> Callable[[Array, Array], Result]:
    def product(a: Array, b: Array) -> Array:
        (m, k), n = a.shape[-2:], b.shape[-1]
        c = launch(kernel, padded(a.reshape(-1, m, k)), padded(b.mT.reshape(-1, n, k)))
        c = c[:, :m, :n].reshape(*a.shape[:-1], n)
        return c.get() if isinstance(a, np.ndarray) else c  # type: ignore[attr-defined]

    def matmul(a: Array, b: Array) -> Result:
        if a.dtype != np.float32 or not a.size or not b.size:
            return NotImplemented
        try:
            require_device()
        except ImportError as error:
            raise ImportError(f"{kernel} is C++, which needs a GPU, and {error}") from None
        return product(a, b), lambda dc: (product(dc, b.mT), product(a.mT, dc))

    return matmul


matmul_mma = _rung("matmul_mma")
matmul_ldmatrix = _rung("matmul_ldmatrix")
matmul_async = _rung("matmul_async")
RUNGS = {"mma": matmul_mma, "ldmatrix": matmul_ldmatrix, "async": matmul_async}
