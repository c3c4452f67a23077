"""GELU and its gate in one pass. The backward computes GELU again, and so keeps only the input."""

from minibert_kernels.cpu import buffers
from minibert_kernels.cpu.functions import normal
from minibert_kernels.cpu.launch import Kernel, dense, row_blocks, suits
from minibert_kernels.cpu.machine import LANES
from minibert_kernels.cpu.simd import Floats, load, store
from minibert_kernels.interface import Array, Result, covers


@Kernel
def _geglu(task: int, scratch: Floats, y: Floats, x: Floats, m: int, n: int, block: int) -> None:
    for i in range(task * block, min((task + 1) * block, m)):
        for j in range(0, n, LANES):
            at = 2 * i * n + j
            a, b = load(x + at, n - j), load(x + (at + n), n - j)
            store(y + (i * n + j), a * normal(a, False)[0] * b, n - j)


@Kernel
def _geglu_backward(
    task: int, scratch: Floats, dx: Floats, dy: Floats, x: Floats, m: int, n: int, block: int
) -> None:
    for i in range(task * block, min((task + 1) * block, m)):
        for j in range(0, n, LANES):
            at, d = 2 * i * n + j, load(dy + (i * n + j), n - j)
            a, b = load(x + at, n - j), load(x + (at + n), n - j)
            cdf, pdf = normal(a, False)
            store(dx + at, d * b * (cdf + a * pdf), n - j)
            store(dx + (at + n), d * a * cdf, n - j)


@covers("gelu")
def geglu(x: Array) -> Result:
    if not suits(x, 2) or x.shape[1] % 2:
        return NotImplemented
    x, m, n = dense(x), len(x), x.shape[1] // 2
    y, (tasks, block) = buffers.empty((m, n)), row_blocks(m, 2 * n)
    _geglu(tasks, y, x, m, n, block)

    def backward(dy: Array) -> Array:
        dx = buffers.empty(x.shape)
        _geglu_backward(tasks, dx, dense(dy, (m, n)), x, m, n, block)
        return dx

    return y, backward
