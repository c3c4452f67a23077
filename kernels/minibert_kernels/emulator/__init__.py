"""Run a Numba CUDA kernel's own Python, one greenlet for each thread, and watch every access.

Its public face is `minibert_kernels.gpu`. In reading order:

    launch, scheduler     start the threads, and let them meet at barriers and shuffles
    threads, watcher      which accesses are ordered, and so which race; and the traffic's counts
    arrays                what a kernel indexes
    device, warps, atomics, host    the `cuda` module
    numbers, functions    Numba's arithmetic, which is neither Python's nor NumPy's
    scope, bytecode       what Numba would not compile
    report, drawing       the findings
"""

from minibert_kernels.backend import Backend


def load() -> Backend:
    from minibert_kernels.emulator.backend import Emulator

    return Emulator()
