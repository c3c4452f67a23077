"""The products of `minibert_kernels.bfloat16`, on the instruction for pairs of bfloat16s.

It adds two products to each lane's float32 sum, in the time of one. So we round two neighbouring
terms of a sum into the 32 bits of one float. A matrix of such words is then packed, blocked and
tiled by the same code as any other, with half as many terms.
"""

import numpy as np

from minibert_kernels import bfloat16
from minibert_kernels.cpu import attention, buffers, gemm, products
from minibert_kernels.cpu.compiler import helper
from minibert_kernels.cpu.launch import Kernel, dense, row_blocks
from minibert_kernels.cpu.machine import HAS_BFLOAT16, LANES, WIDE
from minibert_kernels.cpu.pairs import (
    SIDE,
    add_lower,
    add_pairs,
    add_upper,
    on_stack,
    pair_lanes,
    pair_neighbours,
)
from minibert_kernels.cpu.simd import Floats, load, load_wide, store
from minibert_kernels.cpu.tiles import ROWS, multiplier, pack
from minibert_kernels.interface import Array, Parameter, Result, blocks

if HAS_BFLOAT16:
    _multiply, _stream = multiplier(add_pairs, "pairs")
else:  # both halves of every pair at once would need more registers than there are
    _upper, _stream_upper = multiplier(add_upper, "upper")
    _lower, _stream_lower = multiplier(add_lower, "lower")

    @helper
    def _multiply(
        c: Floats, c_down: int, a: Floats, down: int, across: int, panels: Floats, stride: int,
        m: int, n: int, k: int, add: bool,
    ) -> None:  # fmt: skip
        _upper(c, c_down, a, down, across, panels, stride, m, n, k, add)
        _lower(c, c_down, a, down, across, panels, stride, m, n, k, np.bool_(True))

    @helper
    def _stream(
        c: Floats, c_down: int, a: Floats, down: int, panel: Floats,
        m: int, n: int, k: int, add: bool,
    ) -> None:  # fmt: skip
        _stream_upper(c, c_down, a, down, panel, m, n, k, add)
        _stream_lower(c, c_down, a, down, panel, m, n, k, np.bool_(True))


_GEMM = gemm.Kernels(*(kernel.variant("pairs", multiply=_multiply) for kernel in gemm.FLOAT32))


@helper
def _pair_up(to: Floats, a: Floats, down: int, across: int, m: int, k: int) -> tuple[int, int]:
    """Pair the columns of an (m, k) A, with zeros for an odd one out. One of its steps is 1.

    Returns the steps of the result, which lies the same way round as A.
    """
    words = (k + 1) // 2
    if across == 1:
        for i in range(m):
            for p in range(0, k, 2 * LANES):
                at = a + (i * down + p)
                pairs = pair_neighbours(load(at, k - p), load(at + LANES, k - p - LANES))
                store(to + (i * words + p // 2), pairs, words - p // 2)
        return words, 1
    for p in range(0, k, 2):
        for i in range(0, m, LANES):
            at = a + (p * across + i)
            pairs = pair_lanes(load(at, m - i), load(at + across, m - i if p + 1 < k else 0))
            store(to + (p // 2 * m + i), pairs, m - i)
    return 1, m


@Kernel
def _pair_all(
    task: int, scratch: Floats, to: Floats, a: Floats, turned: bool, m: int, k: int, block: int
) -> None:
    at, one = task * block, np.int64(1)
    if turned:  # a task has `block` pairs of columns, and otherwise as many rows
        _pair_up(to + at * m, a + 2 * at * m, one, m, m, min(2 * block, k - 2 * at))
    else:
        _pair_up(to + at * ((k + 1) // 2), a + at * k, k, one, min(block, m - at), k)


def _in_pairs(a: Array) -> Array:
    """From (m, k) floats to (m, k / 2) words."""
    (m, k), turned = a.shape, gemm.is_turned(a)
    words = buffers.empty(((k + 1) // 2, m) if turned else (m, (k + 1) // 2))
    tasks, block = row_blocks(*words.shape)
    _pair_all(tasks, words, a if turned else dense(a), turned, m, k, block)
    return words.T if turned else words


@Kernel
def _pack_weights(task: int, scratch: Floats, panels: Floats, w: Floats, n: int, k: int) -> None:
    """A task makes one panel, from WIDE rows of W."""
    rows, words, one = min(WIDE, n - task * WIDE), (k + 1) // 2, np.int64(1)
    _pair_up(scratch, w + task * WIDE * k, k, one, rows, k)
    pack(panels + task * WIDE * words, 0, scratch, one, words, words, rows)


def _packed(w: Array) -> Array:
    """The narrow copy is ours to lay out, so unlike float32 weights it is kept in panels."""
    count, words = blocks(len(w), WIDE), blocks(w.shape[1], 2)
    panels = buffers.lasting((count, words, WIDE))
    _pack_weights(count, panels, w, *w.shape, scratch=WIDE * words)
    return panels


@Kernel
def _project(
    task: int, scratch: Floats, y: Floats, x: Floats, panels: Floats, bias: Floats, biased: bool,
    m: int, n: int, k: int, height: int, width: int,
) -> None:  # fmt: skip
    """A task's `height` rows of x stay in the cache, while `width` columns of panels go by."""
    per_row = (n + width - 1) // width
    top, left = task // per_row * height, task % per_row * width
    rows = min(height, m - top)
    for j in range(left, min(left + width, n), WIDE):
        to = y + (top * n + j)
        _stream(to, n, x + top * k, k, panels + j * k, rows, n - j, k, np.bool_(False))
        for at in range(0, rows * n if biased else 0, n):
            store(to + at, load_wide(to + at, n - j) + load_wide(bias + j, n - j), n - j)


class _Mixed(products.Products):
    copies = products.NarrowCopies(_packed)

    def multiply(self, c: Array, a: Array, b: Array, bias: Array | None, add: bool) -> None:
        if a.shape[1] != len(b):  # three terms and four would both make two pairs
            raise ValueError(f"cannot multiply {a.shape} by {b.shape}")
        gemm.gemm(c, _in_pairs(a), _in_pairs(b.T).T, bias, add, _GEMM)

    def project(self, x: Array, weight: Parameter, bias: Array | None) -> Array:
        x, n = _in_pairs(dense(x, (len(x), weight.shape[1]))), weight.shape[0]
        (m, k), weights = x.shape, (self.copies[weight], bias, bias is not None)
        tasks, height, width = products.streaming_tasks(m, n, 4 * k, ROWS)
        y = buffers.empty((m, n))
        _project(tasks, y, x, *weights, m, n, k, height, width)
        return y


PRODUCTS = _Mixed()


def matmul(a: Array, b: Array) -> Result:
    """A product that has no kernel is rounded all the same."""
    result = products.matmul(a, b, PRODUCTS)
    return bfloat16.matmul(a, b) if result is NotImplemented else result


# Attention's matrices are small, and come one at a time: they are paired where they are used.
_ROWS = 48  # of A at a time: whole tiles


@helper
def _times(
    c: Floats, c_down: int, a: Floats, down: int, across: int, b: Floats, b_rows: int,
    m: int, n: int, k: int, add: bool,
) -> None:  # fmt: skip
    words = on_stack()
    for p in range(0, k, 2 * SIDE):
        depth, panels = min(2 * SIDE, k - p), b + p // 2 * WIDE
        for i in range(0, m, _ROWS):
            rows = min(_ROWS, m - i)
            steps = _pair_up(words, a + (i * down + p * across), down, across, rows, depth)
            _multiply(
                c + i * c_down, c_down, words, steps[0], steps[1], panels, b_rows * WIDE,
                rows, n, (depth + 1) // 2, add or p > 0,
            )  # fmt: skip


@helper
def _pack(panels: Floats, b: Floats, down: int, across: int, k: int, n: int) -> Floats:
    """The panels start where they would in float32, and are half full."""
    words = on_stack()
    for p in range(0, k, 2 * SIDE):
        for j in range(0, n, SIDE):
            depth, width, to = min(2 * SIDE, k - p), min(SIDE, n - j), j * k + p // 2 * WIDE
            steps = _pair_up(words, b + (p * down + j * across), across, down, width, depth)
            pack(panels + to, k * WIDE, words, steps[1], steps[0], (depth + 1) // 2, width)
    return panels + k * attention.whole_panels(n)


ATTENTION = tuple(
    kernel.variant("pairs", _times=_times, _pack=_pack, _PANEL_ROW=WIDE // 2)
    for kernel in attention.FLOAT32
)
