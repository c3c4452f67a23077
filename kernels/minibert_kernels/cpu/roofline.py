"""Measure the two limits on any kernel: arithmetic per second, and bytes from memory per second."""

import timeit

import numpy as np

from minibert_kernels.cpu.launch import Kernel
from minibert_kernels.cpu.machine import THREADS, WIDE
from minibert_kernels.cpu.simd import Floats, load_wide, total


@Kernel
def _arithmetic(task: int, scratch: Floats, out: Floats, x: Floats, rounds: int) -> None:
    """Six independent chains of multiply-adds, in registers."""
    b = load_wide(x, WIDE)
    c0, c1, c2, c3, c4, c5 = b, b + 1, b + 2, b + 3, b + 4, b + 5
    for _ in range(rounds):
        c0, c1, c2, c3, c4, c5 = (
            c0 * b + b,
            c1 * b + b,
            c2 * b + b,
            c3 * b + b,
            c4 * b + b,
            c5 * b + b,
        )
    out[task] = total(c0 + c1 + c2 + c3 + c4 + c5)


@Kernel
def _traffic(task: int, scratch: Floats, out: Floats, x: Floats, size: int) -> None:
    sums, quarter = load_wide(x, 0), size // 4
    for i in range(task * size, task * size + quarter, WIDE):  # four streams fetch more than one
        sums += load_wide(x + i, WIDE) + load_wide(x + (i + quarter), WIDE)
        sums += load_wide(x + (i + 2 * quarter), WIDE) + load_wide(x + (i + 3 * quarter), WIDE)
    out[task] = total(sums)


def roofline() -> tuple[float, float]:
    """The peak in floating-point operations a second, and the memory's in bytes a second."""
    tasks, rounds = 16 * THREADS, 200_000
    size = 2**26 // tasks // (4 * WIDE) * (4 * WIDE)  # 256 MB in all, to outgrow the caches
    out, x = np.empty(tasks, np.float32), np.full(tasks * size, 0.5, np.float32)
    arithmetic = min(timeit.repeat(lambda: _arithmetic(tasks, out, x, rounds), number=1, repeat=10))
    traffic = min(timeit.repeat(lambda: _traffic(tasks, out, x, size), number=1, repeat=10))
    return tasks * rounds * 6 * WIDE * 2 / arithmetic, x.nbytes / traffic
