"""Rotary positions in one pass, with the cosines and sines of every position kept in a table."""

import functools

import numpy as np

from minibert_kernels.cpu import buffers
from minibert_kernels.cpu.launch import Kernel, dense, row_blocks, suits
from minibert_kernels.cpu.machine import LANES
from minibert_kernels.cpu.simd import Floats, Indices, load, store
from minibert_kernels.interface import Array, Result

_MOST_POSITIONS = 2**17  # in a table


@Kernel
def _rotary(
    task: int, scratch: Floats, y: Floats, x: Floats, table: Floats, positions: Indices,
    direction: float, heads: int, d: int, m: int, block: int,
) -> None:  # fmt: skip
    half, h = d // 2, heads * d
    for i in range(task * block, min((task + 1) * block, m)):
        angles, row = table + positions[i] * d, i * 3 * h
        for j in range(0, half, LANES):
            cos, sin = load(angles + j, half - j), load(angles + (half + j), half - j) * direction
            for at in range(row + j, row + 2 * h, d):
                a, b = load(x + at, half - j), load(x + (at + half), half - j)
                store(y + at, a * cos - b * sin, half - j)
                store(y + (at + half), a * sin + b * cos, half - j)
        for j in range(2 * h, 3 * h, LANES):
            store(y + (row + j), load(x + (row + j), 3 * h - j), 3 * h - j)


@functools.lru_cache(maxsize=16)
def _table(positions: int, d: int, base: float) -> Array:
    angles = np.arange(positions)[:, None] / base ** (np.arange(0, d, 2) / d)
    return np.hstack([np.cos(angles), np.sin(angles)]).astype(np.float32)


def rotary(qkv: Array, positions: Array, heads: int, base: float = 10000) -> Result:
    if not suits(qkv, 2) or qkv.shape[1] % (6 * heads) or positions.shape != qkv.shape[:1]:
        return NotImplemented
    if (
        positions.dtype.kind not in "iu"
        or positions.min() < 0
        or positions.max() >= _MOST_POSITIONS
    ):
        return NotImplemented
    shape, (m, width) = qkv.shape, qkv.shape
    d, (tasks, block) = width // (3 * heads), row_blocks(m, width)
    table = _table(1 << int(positions.max()).bit_length(), d, base)
    positions = np.ascontiguousarray(positions, np.int64)

    def turn(x: Array, direction: float) -> Array:
        y = buffers.empty(shape)
        _rotary(tasks, y, dense(x, shape), table, positions, direction, heads, d, m, block)
        return y

    return turn(qkv, 1.0), lambda dy: turn(dy, -1.0)
