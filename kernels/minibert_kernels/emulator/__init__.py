"""Run a Numba CUDA kernel's own Python, one greenlet for each thread, and watch every access.

Its public face is `minibert_kernels.gpu`. The arithmetic is NumPy's, not the GPU compiler's.
"""

from minibert_kernels.backend import Backend


def load() -> Backend:
    from minibert_kernels.emulator.backend import Emulator

    return Emulator()
