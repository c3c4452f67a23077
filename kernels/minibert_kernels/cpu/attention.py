"""Attention over packed sequences. A task is one head of one sequence, so nothing is padded.

Scores exist only for a block of queries at a time, in the thread's scratch space. The backward
pass computes them again, with their dropout mask, so no T x T matrix is ever kept.

A query sees `behind` keys before it and `ahead` keys after it, which covers whole, causal and local
attention. A block's products take in only the keys that one of its queries sees.
"""

import math

import numpy as np

from minibert_kernels.cpu import buffers
from minibert_kernels.cpu.compiler import helper, inlined
from minibert_kernels.cpu.functions import dropout_factors, fold
from minibert_kernels.cpu.launch import Kernel, dense, suits
from minibert_kernels.cpu.machine import LANES, WIDE
from minibert_kernels.cpu.norm import noise_arguments
from minibert_kernels.cpu.simd import Floats, Indices, Keys, first, load, splat, store, total
from minibert_kernels.cpu.softmax import exponentiate
from minibert_kernels.cpu.tiles import multiply, pack
from minibert_kernels.interface import Array, Noise, Result, covers

_QUERIES = 48  # in a block
_PANEL_ROW = WIDE  # floats from one row of a packed matrix to the next


@inlined
def whole_panels(n: int) -> int:
    return (n + WIDE - 1) // WIDE * WIDE


@helper
def _clear(x: Floats, n: int) -> None:
    for j in range(0, n, LANES):
        store(x + j, splat(0), n - j)


@inlined
def _keys_seen(start: int, m: int, t: int, behind: int, ahead: int) -> tuple[int, int]:
    """The first key for a block of queries, moved back to a panel's start, and how many follow."""
    low = max(start - behind, 0) // WIDE * WIDE
    return low, min(start + m + ahead, t) - low


@inlined
def _keys_seen_by(query: int, t: int, behind: int, ahead: int) -> tuple[int, int]:
    left = max(query - behind, 0)
    return left, min(query + ahead + 1, t) - left


@inlined
def _clear_around(row: Floats, skipped: int, visible: int, n: int) -> None:
    _clear(row, skipped)
    _clear(row + (skipped + visible), n - skipped - visible)


@helper
def _times(
    c: Floats, c_down: int, a: Floats, down: int, across: int, b: Floats, b_rows: int,
    m: int, n: int, k: int, add: bool,
) -> None:  # fmt: skip
    """`b` points into a matrix that was packed with `b_rows` rows, of which k are used."""
    multiply(c, c_down, a, down, across, b, b_rows * WIDE, m, n, k, add)


@helper
def _pack(panels: Floats, b: Floats, down: int, across: int, k: int, n: int) -> Floats:
    """Pack a (k, n) matrix, and return the scratch space that follows it."""
    pack(panels, k * WIDE, b, down, across, k, n)
    return panels + k * whole_panels(n)


@Kernel
def _attention(
    task: int, scratch: Floats, y: Floats, qkv: Floats, bounds: Indices, heads: int, d: int,
    behind: int, ahead: int, keys: Keys, threshold: int, scale: float,
) -> None:  # fmt: skip
    top, head, h = bounds[task // heads], task % heads, heads * d
    t, one, overwrite = bounds[task // heads + 1] - top, np.int64(1), np.bool_(False)
    q, pitch = qkv + (top * 3 * h + head * d), whole_panels(t) + LANES
    k_transposed = scratch
    v = _pack(k_transposed, q + h, one, 3 * h, d, t)
    scores = _pack(v, q + 2 * h, 3 * h, one, t, d)
    for start in range(0, t, _QUERIES):
        m = min(_QUERIES, t - start)
        low, n = _keys_seen(start, m, t, behind, ahead)
        queries, context = q + start * 3 * h, y + ((top + start) * h + head * d)
        _times(scores, pitch, queries, 3 * h, one, k_transposed + low * d, d, m, n, d, overwrite)
        for i in range(m):
            left, visible = _keys_seen_by(start + i, t, behind, ahead)
            row = scores + (i * pitch + left - low)
            share = 1 / exponentiate(row, row, visible, 1 / math.sqrt(d))[1]
            key = fold(keys[top + start + i], head) if threshold else 0
            for j in range(0, visible, LANES):
                weights = first(visible - j, load(row + j, LANES) * share, 0)
                if threshold:
                    weights *= dropout_factors(key, left + j, threshold, scale)
                store(row + j, weights, LANES)
            if visible < n:
                _clear_around(scores + i * pitch, left - low, visible, n)
        _times(context, h, scores, pitch, one, v + low * _PANEL_ROW, t, m, d, n, overwrite)


@Kernel
def _attention_backward(
    task: int, scratch: Floats, dqkv: Floats, dy: Floats, qkv: Floats, bounds: Indices,
    heads: int, d: int, behind: int, ahead: int, keys: Keys, threshold: int, scale: float,
) -> None:  # fmt: skip
    top, head, h = bounds[task // heads], task % heads, heads * d
    t, one, overwrite = bounds[task // heads + 1] - top, np.int64(1), np.bool_(False)
    q, dq = qkv + (top * 3 * h + head * d), dqkv + (top * 3 * h + head * d)
    pitch, root = whole_panels(t) + LANES, 1 / math.sqrt(d)
    k_transposed = scratch
    v_transposed = _pack(k_transposed, q + h, one, 3 * h, d, t)
    k = _pack(v_transposed, q + 2 * h, one, 3 * h, d, t)
    scores = _pack(k, q + h, 3 * h, one, t, d)
    dscores, block = scores + _QUERIES * pitch, scores + 2 * _QUERIES * pitch
    for unseen in range(_QUERIES + ahead, t):  # the first block overwrites dK and dV up to here
        _clear(dq + (unseen * 3 * h + h), d)
        _clear(dq + (unseen * 3 * h + 2 * h), d)
    for start in range(0, t, _QUERIES):
        m, begin = min(_QUERIES, t - start), start > 0
        low, n = _keys_seen(start, m, t, behind, ahead)
        queries, dcontext = q + start * 3 * h, dy + ((top + start) * h + head * d)
        _times(scores, pitch, queries, 3 * h, one, k_transposed + low * d, d, m, n, d, overwrite)
        _times(dscores, pitch, dcontext, h, one, v_transposed + low * d, d, m, n, d, overwrite)
        for i in range(m):
            left, visible = _keys_seen_by(start + i, t, behind, ahead)
            row, drow = scores + (i * pitch + left - low), dscores + (i * pitch + left - low)
            share, sums = 1 / exponentiate(row, row, visible, root)[1], splat(0)
            key = fold(keys[top + start + i], head) if threshold else 0
            for j in range(0, visible, LANES):  # drow becomes weights * dweights
                terms = load(row + j, LANES) * share * load(drow + j, LANES)
                if threshold:
                    terms *= dropout_factors(key, left + j, threshold, scale)
                terms = first(visible - j, terms, 0)
                store(drow + j, terms, LANES)
                sums += terms
            mean = total(sums)
            for j in range(0, visible, LANES):
                weights = first(visible - j, load(row + j, LANES) * share, 0)
                store(drow + j, (load(drow + j, LANES) - weights * mean) * root, LANES)
                if threshold:
                    weights *= dropout_factors(key, left + j, threshold, scale)
                store(row + j, weights, LANES)
            if visible < n:
                _clear_around(scores + i * pitch, left - low, visible, n)
                _clear_around(dscores + i * pitch, left - low, visible, n)
        dk = dq + (low * 3 * h + h)
        _times(
            dq + start * 3 * h,
            3 * h,
            dscores,
            pitch,
            one,
            k + low * _PANEL_ROW,
            t,
            m,
            d,
            n,
            overwrite,
        )
        _pack(block, queries, 3 * h, one, m, d)
        _times(dk, 3 * h, dscores, one, pitch, block, m, n, d, m, begin)  # dK += dS^T Q
        _pack(block, dcontext, h, one, m, d)
        _times(dk + h, 3 * h, scores, one, pitch, block, m, n, d, m, begin)  # dV += P^T dY


FLOAT32: tuple[Kernel, ...] = _attention, _attention_backward
_PARTS = "scaled_dot_product_attention", "matmul", "softmax", "dropout"


@covers(*_PARTS)
def attention(
    qkv: Array,
    lengths: Array,
    heads: int,
    noise: Noise = None,
    *,
    causal: bool = False,
    mask: Array | None = None,
    record: list[Array] | None = None,
    kernels: tuple[Kernel, ...] = FLOAT32,
) -> Result:
    if mask is not None or record is not None or not suits(qkv, 2):
        return NotImplemented
    return _within(len(qkv), 0 if causal else len(qkv), qkv, lengths, heads, noise, kernels)


@covers("attention", *_PARTS)
def local_attention(
    qkv: Array,
    lengths: Array,
    heads: int,
    reach: int,
    noise: Noise = None,
    kernels: tuple[Kernel, ...] = FLOAT32,
) -> Result:
    if not isinstance(reach, int | np.integer) or reach < 0 or not suits(qkv, 2):
        return NotImplemented
    reach = min(int(reach), len(qkv))
    return _within(reach, reach, qkv, lengths, heads, noise, kernels)


def _within(
    behind: int,
    ahead: int,
    qkv: Array,
    lengths: Array,
    heads: int,
    noise: Noise,
    kernels: tuple[Kernel, ...],
) -> Result:
    bounds = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=bounds[1:])
    n, d, t = int(bounds[-1]), qkv.shape[1] // (3 * heads), int(lengths.max())
    if lengths.min() < 0:
        raise ValueError("a sequence cannot have a negative length")
    tasks, qkv = len(lengths) * heads, dense(qkv, (n, 3 * heads * d))
    shared = qkv, bounds, heads, d, behind, ahead, *noise_arguments(noise, (n,))
    # Three packed matrices, two blocks of scores and a packed block of queries, generously.
    scratch = (t + WIDE + LANES) * (3 * (d + WIDE) + 2 * _QUERIES) + _QUERIES * (d + WIDE)
    y = buffers.empty((n, heads * d))
    forward_kernel, backward_kernel = kernels
    forward_kernel(tasks, y, *shared, scratch=scratch)

    def backward(dy: Array) -> Array:
        dqkv = buffers.empty(qkv.shape)
        backward_kernel(tasks, dqkv, dense(dy, (n, heads * d)), *shared, scratch=scratch)
        return dqkv

    return y, backward
