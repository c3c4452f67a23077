"""The matrix product on all the cores: cut C into tasks, and B into blocks that fit the cache."""

import functools
from typing import NamedTuple

import numpy as np

from minibert_kernels.cpu import buffers
from minibert_kernels.cpu.launch import Kernel
from minibert_kernels.cpu.machine import L2_BYTES, LANES, THREADS, WIDE
from minibert_kernels.cpu.simd import Floats, load, prefetch, splat, store, transpose_square
from minibert_kernels.cpu.tiles import LINE, ROWS, multiply, pack
from minibert_kernels.interface import Array, blocks

# A block of B, up to DEPTH rows deep, stays in the L2 cache while the rows of A go by. The sums
# start afresh with each block, so DEPTH sets their rounding: only the width follows the processor.
DEPTH = 768
_BLOCK = L2_BYTES * 3 // 8 // 4  # floats
_LONG = 384  # terms
_STRIP = 48  # rows of sums that are finished together, while they are in the L1 cache


@Kernel
def _by_blocks(
    task: int, scratch: Floats, c: Floats, a: Floats, b: Floats, down: int, across: int,
    bias: Floats, biased: bool, add: bool, m: int, n: int, k: int, height: int, width: int,
) -> None:  # fmt: skip
    """A task has `height` rows and `width` columns of C."""
    per_row = (n + width - 1) // width
    top, left = task // per_row * height, task % per_row * width
    bottom, columns = min(top + height, m), min(width, n - left)
    for p in range(0, k, DEPTH):
        depth = min(DEPTH, k - p)
        pack(scratch, depth * WIDE, b + (p * down + left * across), down, across, depth, columns)
        for i in range(top, bottom, _STRIP):
            rows, to, own = min(_STRIP, bottom - i), c + (i * n + left), a + (i * k + p)
            multiply(to, n, own, k, 1, scratch, depth * WIDE, rows, columns, depth, add or p > 0)
            for at in range(0, rows * n if biased and p + depth == k else 0, n):
                for j in range(0, columns, LANES):
                    sums = load(to + (at + j), columns - j) + load(bias + (left + j), columns - j)
                    store(to + (at + j), sums, columns - j)


@Kernel
def _turned(
    task: int, scratch: Floats, y: Floats, x: Floats, w: Floats, bias: Floats, biased: bool,
    m: int, n: int, k: int, height: int, width: int,
) -> None:  # fmt: skip
    """The same sums for x W^T, as (W x^T)^T: the weights are then read where they lie.

    A task has `height` outputs and `width` tokens.
    """
    per_row, one = (m + width - 1) // width, np.int64(1)
    left, top = task // per_row * height, task % per_row * width
    outputs, tokens = min(height, n - left), min(width, m - top)
    square, panels = scratch, scratch + LANES * LANES
    for p in range(0, k, DEPTH):
        depth = min(DEPTH, k - p)
        pack(panels, depth * WIDE, x + (top * k + p), one, k, depth, tokens)
        for i in range(0, outputs, _STRIP):
            rows, own = min(_STRIP, outputs - i), w + ((left + i) * k + p)
            sums = panels + (DEPTH + (i if k > DEPTH else 0)) * width
            multiply(sums, width, own, k, 1, panels, depth * WIDE, rows, tokens, depth, p > 0)
            for j in range(0, tokens if p + depth == k else 0, LANES):
                for q in range(0, rows, LANES):
                    transpose_square(square, LANES, sums + (q * width + j), width)
                    biases = load(bias + (left + i + q), rows - q) if biased else splat(0)
                    for t in range(min(LANES, tokens - j)):
                        to = y + ((top + j + t) * n + left + i + q)
                        prefetch(to + (_STRIP + LINE - 1))
                        store(to, load(square + t * LANES, LANES) + biases, rows - q)


@Kernel
def _transpose(task: int, scratch: Floats, to: Floats, x: Floats, m: int, n: int) -> None:
    """From (m, n) to (n, m). A task has two cache lines of each new row."""
    top, bottom = 2 * LINE * task, min(2 * LINE * (task + 1), m)
    for j in range(0, n, LANES):
        for i in range(top, bottom, LANES):
            if i + LANES <= m and j + LANES <= n:
                transpose_square(to + (j * m + i), m, x + (i * n + j), n)
                continue
            for column in range(j, min(j + LANES, n)):
                for row in range(i, min(i + LANES, m)):
                    to[column * m + row] = x[row * n + column]


class Kernels(NamedTuple):
    by_blocks: Kernel
    turned: Kernel


FLOAT32 = Kernels(_by_blocks, _turned)


def gemm(
    c: Array, a: Array, b: Array, bias: Array | None, add: bool, kernels: Kernels = FLOAT32
) -> None:
    """c = a @ b (+ bias), or c += a @ b."""
    (m, k), n, biases = a.shape, b.shape[1], (bias, bias is not None)
    if b.shape[0] != k or c.shape != (m, n) or not c.flags.c_contiguous:
        raise ValueError(f"cannot multiply {a.shape} by {b.shape} into {c.shape}")
    a = _in_rows(a)
    # Turning the result round costs less than packing B if the sums are long, or the rows few.
    if is_turned(b) and not add and k >= min(2 * m, _LONG):
        height, width = _task_shape(n, m, k, DEPTH if k > DEPTH else n)
        scratch = (DEPTH + _STRIP + height * (k > DEPTH)) * width + LANES * LANES
        tasks = blocks(n, height) * blocks(m, width)
        return kernels.turned(tasks, c, a, b, *biases, m, n, k, height, width, scratch=scratch)
    right = (b, 1, k) if is_turned(b) else (np.ascontiguousarray(b), n, 1)
    height, width = _task_shape(m, n, k, m)
    tasks, scratch = blocks(m, height) * blocks(n, width), min(k, DEPTH) * width
    kernels.by_blocks(tasks, c, a, *right, *biases, add, m, n, k, height, width, scratch=scratch)


def is_turned(x: Array) -> bool:
    """Is it the transpose of an ordinary matrix?"""
    return x.flags.f_contiguous and not x.flags.c_contiguous


def _in_rows(a: Array) -> Array:
    """Along a row of a transposed A, every step would miss the cache.

    The kernels then pass `multiply` a literal 1, for which Numba compiles a tighter loop.
    """
    if not is_turned(a):
        return np.ascontiguousarray(a)
    rows = buffers.empty(a.shape)
    _transpose(blocks(a.shape[1], 2 * LINE), rows, a, *a.T.shape)
    return rows


@functools.lru_cache(maxsize=256)
def _task_shape(m: int, n: int, k: int, tallest: int) -> tuple[int, int]:
    """A height and a width. Split the columns first, since tasks that share some each pack them."""
    widest = min(max(_BLOCK // min(k, DEPTH) // WIDE, 1) * WIDE, 256)
    down, across = blocks(m, tallest), blocks(n, widest)
    is_uneven = down * across % THREADS or n % (across * WIDE)
    if m * n * k >= 500_000 and down * across < 8 * THREADS and is_uneven:
        down = blocks(down, THREADS) * THREADS
    return blocks(m, down * ROWS) * ROWS, blocks(n, across * WIDE) * WIDE
