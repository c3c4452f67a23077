"""The linear layer of `minibert_kernels.int8`, on the processor's instructions for bytes.

Those multiply four neighbouring bytes and add up the products. So W is packed, once, into panels in
which four features of each of WIDE outputs lie side by side, and a tile keeps a few rows of sums in
registers.
"""

from typing import NamedTuple

import numpy as np

from minibert_kernels.cpu import buffers
from minibert_kernels.cpu.compiler import helper, inlined
from minibert_kernels.cpu.integers import (
    Bytes,
    add_dots,
    butterflies,
    load_fours,
    no_sums,
    store_rounded,
    to_floats,
)
from minibert_kernels.cpu.launch import Kernel, dense, row_blocks
from minibert_kernels.cpu.machine import LANES, WIDE
from minibert_kernels.cpu.products import NarrowCopies, Products, streaming_tasks
from minibert_kernels.cpu.simd import (
    Floats,
    Vector,
    if_less,
    largest,
    load,
    load_wide,
    prefetch,
    splat,
    store,
    total,
)
from minibert_kernels.int8 import LEVELS, OF_A_SUM, no_backward, sizes
from minibert_kernels.interface import Array, Parameter, blocks

ROWS = 4 if LANES == 16 else 3  # for a fourth, AVX2's 16 registers are not enough
_SMALLEST = np.float32(1e-30)


@helper
def _rotate(row: Floats, x: Floats, features: int, k: int, group: int) -> tuple[float, float]:
    """Rotate x into `row`, and return its least and its greatest. If it has a NaN, both are NaN."""
    for j in range(0, k, LANES):
        store(row + j, butterflies(load(x + j, max(features - j, 0))), LANES)
    distance = LANES
    while distance < group:
        for start in range(0, k, 2 * distance):
            for j in range(start, start + distance, LANES):
                a, b = load(row + j, LANES), load(row + (j + distance), LANES)
                store(row + j, a + b, LANES)
                store(row + (j + distance), a - b, LANES)
        distance *= 2
    low, high, nothing = load(row, LANES), load(row, LANES), splat(0)
    for j in range(0, k, LANES):
        value = load(row + j, LANES)
        low, high = if_less(value, low, value, low), if_less(high, value, value, high)
        nothing += value * 0
    return total(nothing) - largest(0 - low), total(nothing) + largest(high)


@helper
def _largest_sum(row: Floats, k: int) -> np.float32:
    """Of the weights with one sign, among any four whose products share 16 bits."""
    most = zero = np.float32(0)
    for eight in range(0, k, 8):
        for p in eight, eight + 2:
            a, b, c, d = row[p], row[p + 1], row[p + 4], row[p + 5]
            up = (max(a, zero) + max(b, zero)) + (max(c, zero) + max(d, zero))
            down = (min(a, zero) + min(b, zero)) + (min(c, zero) + min(d, zero))
            most = max(most, max(up, -down))
    return most


@helper
def _round(to: Bytes, row: Floats, k: int, low: float, extent: float) -> None:
    factor = LEVELS / (extent if extent > _SMALLEST else _SMALLEST)
    for j in range(0, k, LANES):
        store_rounded(to + j, (load(row + j, LANES) - low) * factor)


@Kernel
def _quantize(
    task: int, scratch: Floats, whole: Bytes, scales: Floats, x: Floats,
    m: int, features: int, k: int, group: int, block: int,
) -> None:  # fmt: skip
    """`scales` gets each row's step, and its least value."""
    for i in range(task * block, min((task + 1) * block, m)):
        low, high = _rotate(scratch, x + i * features, features, k, group)
        _round(whole + i * k, scratch, k, low, high - low)
        scales[2 * i], scales[2 * i + 1] = (high - low) / LEVELS, low


@Kernel
def _pack(
    task: int, scratch: Floats, panels: Bytes, steps: Floats, sums: Floats, rows: Bytes, w: Floats,
    n: int, features: int, k: int, group: int,
) -> None:  # fmt: skip
    """A task makes one panel, by way of one row of `rows`."""
    whole, panel = rows + task * k, panels + task * WIDE * k
    for j in range(task * WIDE, min((task + 1) * WIDE, n)):
        low, high = _rotate(scratch, w + j * features, features, k, group)
        extent, row_sum = max(max(high, -low), OF_A_SUM * _largest_sum(scratch, k)), 0
        _round(whole, scratch, k, np.float32(0), extent)
        for p in range(0, k, 4):
            for i in range(4):
                panel[p * WIDE + j % WIDE * 4 + i] = whole[p + i]
        for p in range(k):
            row_sum += whole[p]
        steps[j], sums[j] = extent / LEVELS / np.float32(group), row_sum


@inlined
def _put(
    y: Floats, dots: Vector, scales: Floats, sums: Vector, steps: Vector, bias: Vector, n: int
) -> None:
    store(y, (to_floats(dots) * scales[0] + sums * scales[1]) * steps + bias, n)


@Kernel
def _multiply(
    task: int, scratch: Floats, y: Floats, x: Bytes, scales: Floats,
    panels: Bytes, steps: Floats, sums: Floats, bias: Floats, biased: bool,
    m: int, n: int, k: int, task_rows: int, task_columns: int,
) -> None:  # fmt: skip
    per_row = (n + task_columns - 1) // task_columns
    top, left = task // per_row * task_rows, task % per_row * task_columns
    bottom = min(top + task_rows, m)
    # Each row of tiles fetches its share of the next panel.
    pace = 4 * WIDE // ((bottom - top + ROWS - 1) // ROWS) + 1
    for j in range(left, min(left + task_columns, n), WIDE):
        panel, later = panels + j * k, panels + (j + WIDE) * k
        for i in range(top, bottom, ROWS):
            last = bottom - 1 - i  # rows past the end repeat the last one, and are not stored
            x0 = x + i * k
            x1, x2, x3 = x0 + min(1, last) * k, x0 + min(2, last) * k, x0 + min(3, last) * k
            c0 = c1 = c2 = c3 = no_sums(0)
            for p in range(0, k, 8):
                prefetch(later)
                prefetch(later + pace)
                later = later + 2 * pace
                w0, w1 = load_fours(panel + p * WIDE), load_fours(panel + (p + 4) * WIDE)
                c0, c1 = add_dots(c0, x0 + p, w0, w1), add_dots(c1, x1 + p, w0, w1)
                c2 = add_dots(c2, x2 + p, w0, w1)
                if ROWS > 3:
                    c3 = add_dots(c3, x3 + p, w0, w1)
            to, own, count = y + (i * n + j), scales + 2 * i, n - j
            row_sums, row_steps = load_wide(sums + j, count), load_wide(steps + j, count)
            biases = load_wide(bias + j, count) if biased else to_floats(no_sums(0))
            _put(to, c0, own, row_sums, row_steps, biases, count)
            if last > 0:
                _put(to + n, c1, own + 2, row_sums, row_steps, biases, count)
            if last > 1:
                _put(to + 2 * n, c2, own + 4, row_sums, row_steps, biases, count)
            if last > 2 and ROWS > 3:
                _put(to + 3 * n, c3, own + 6, row_sums, row_steps, biases, count)


class _Packed(NamedTuple):
    panels: Array
    steps: Array  # of each row of W, over the rotation's gain
    sums: Array  # of each row's integers


def _packed(w: Array) -> _Packed:
    (n, features), (k, group) = w.shape, sizes(w.shape[1])
    count = blocks(n, WIDE)
    panels = buffers.lasting((count * WIDE, k // 4)).view(np.int8)
    packed = _Packed(panels, *np.empty((2, n), np.float32))
    _pack(count, *packed, np.empty((count, k), np.int8), w, n, features, k, group, scratch=k)
    return packed


class _Int8(Products):
    has_backward = False
    copies = NarrowCopies(_packed)

    def project(self, x: Array, weight: Parameter, bias: Array | None) -> Array:
        m, (n, features) = len(x), weight.shape
        x, (k, group) = dense(x, (m, features)), sizes(features)
        whole, scales = buffers.empty((m, k // 4)).view(np.int8), buffers.empty((m, 2))
        tasks, block = row_blocks(m, features)
        _quantize(tasks, whole, scales, x, m, features, k, group, block, scratch=k)

        y, (tasks, rows, columns) = buffers.empty((m, n)), streaming_tasks(m, n, k, ROWS)
        weights = *self.copies[weight], bias, bias is not None
        _multiply(tasks, y, whole, scales, *weights, m, n, k, rows, columns)
        return y

    def project_backward(self, dy: Array, x: Array, weight: Parameter) -> Array:
        return no_backward(dy)


PRODUCTS = _Int8()
