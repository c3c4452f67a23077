"""The matrix product on all the cores: cut C into tasks, and B into blocks that fit the cache."""

import numpy as np

from minibert_kernels.cpu import buffers
from minibert_kernels.cpu.launch import Kernel
from minibert_kernels.cpu.machine import LANES, THREADS, WIDE
from minibert_kernels.cpu.simd import Floats, load, prefetch, store
from minibert_kernels.cpu.tiles import ADD, BIAS, OVERWRITE, ROWS, multiply, pack
from minibert_kernels.interface import Array

# A DEPTH x COLUMNS block of B stays in the L2 cache while the rows of A go by. Starting the sums
# afresh every DEPTH terms also halves their rounding error.
DEPTH, COLUMNS = 384, 192
_STRIP = 48  # rows of a transposed A to gather at a time
_B_SPACE, _A_SPACE = DEPTH * COLUMNS, _STRIP * (DEPTH + 16)


@Kernel
def _gemm(
    task: int, scratch: Floats, c: Floats, a: Floats, a_down: int, a_across: int,
    b: Floats, b_down: int, b_across: int, packed: bool, m: int, n: int, k: int,
    start: int, bias: Floats, task_rows: int, task_columns: int,
) -> None:  # fmt: skip
    per_row = (n + task_columns - 1) // task_columns
    top, left = task // per_row * task_rows, task % per_row * task_columns
    bottom, right = min(top + task_rows, m), min(left + task_columns, n)
    # With few rows, the time goes on reading B from memory: take its panels in their order.
    block = WIDE if packed and m <= 8 * ROWS else COLUMNS
    for j in range(left, right, block):
        width = min(block, right - j)
        for p in range(0, k, DEPTH):
            depth, begin = min(DEPTH, k - p), ADD if p else start
            if packed:
                panels, stride = b + (j * k + p * WIDE), k * WIDE
                ahead = DEPTH * WIDE if p + DEPTH < k else block * k - p * WIDE
            else:
                panels, stride, ahead = scratch, depth * WIDE, 0
                pack(
                    panels, stride, b + (p * b_down + j * b_across), b_down, b_across, depth, width
                )
            strip = bottom - top if a_across == 1 else _STRIP
            for i in range(top, bottom, strip):
                rows, down, across = min(strip, bottom - i), a_down, a_across
                source = a + (i * a_down + p * a_across)
                if a_across != 1:  # each step along A's row would miss the cache: gather a strip
                    for q in range(depth):
                        for r in range(0, rows, LANES):
                            prefetch(source + ((q + 16) * a_across + r))
                            values = load(source + (q * a_across + r), rows - r)
                            store(scratch + (_B_SPACE + q * _STRIP + r), values, LANES)
                    source, down, across = scratch + _B_SPACE, 1, _STRIP
                multiply(
                    c + (i * n + j), n, source, down, across, panels, stride,
                    rows, width, depth, begin, bias + j, ahead,
                )  # fmt: skip


@Kernel
def _pack_whole(
    task: int, scratch: Floats, panels: Floats, b: Floats, down: int, across: int, k: int, n: int
) -> None:
    j = task * WIDE
    pack(panels + j * k, k * WIDE, b + j * across, down, across, k, min(WIDE, n - j))


def gemm(
    c: Array, a: Array, b: Array, bias: Array | None, add: bool, packed: Array | None = None
) -> None:
    """c = a @ b (+ bias), or c += a @ b. `packed` is b as `pack_whole` left it."""
    (m, k), n = a.shape, b.shape[1]
    if b.shape[0] != k or c.shape != (m, n) or not c.flags.c_contiguous:
        raise ValueError(f"cannot multiply {a.shape} by {b.shape} into {c.shape}")
    rows, columns = _task_shape(m, n, k)
    _gemm(
        -(-m // rows) * -(-n // columns),
        c,
        *_strided(a),
        *(_strided(b) if packed is None else (packed, 0, 0)),
        packed is not None,
        m,
        n,
        k,
        ADD if add else OVERWRITE if bias is None else BIAS,
        bias,
        rows,
        columns,
        scratch=_B_SPACE + _A_SPACE if packed is None or not a.flags.c_contiguous else 0,
    )


def pack_whole(b: Array, panels: Array | None = None) -> Array:
    """Pack all of b once, for a matrix that will be used again. Refills `panels` if given."""
    (k, n), count = b.shape, -(-b.shape[1] // WIDE)
    panels = buffers.aligned(count * k * WIDE) if panels is None else panels
    _pack_whole(count, panels, *_strided(b), k, n)
    return panels


def _strided(x: Array) -> tuple[Array, int, int]:
    """A matrix and its steps down and across. A transposed one needs no copy."""
    if x.flags.f_contiguous and not x.flags.c_contiguous:
        return x, 1, x.shape[0]
    return np.ascontiguousarray(x), x.shape[1], 1


def _task_shape(m: int, n: int, k: int) -> tuple[int, int]:
    """Split the columns first, since tasks that share columns each pack them again."""
    if m * n * k < 500_000:
        return m, n
    panels = -(-n // WIDE)
    if m <= 8 * ROWS:  # long runs of panels, so that fetching ahead is seldom wasted
        return m, -(-panels // (2 * THREADS)) * WIDE
    across = -(-n // COLUMNS)
    down = 1 if across % THREADS == 0 or across >= 8 * THREADS else THREADS
    return -(-m // (down * ROWS)) * ROWS, -(-panels // across) * WIDE
