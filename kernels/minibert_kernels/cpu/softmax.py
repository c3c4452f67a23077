"""Softmax and cross-entropy, a row at a time, while the row is in the cache."""

import math

import numpy as np

from minibert_kernels.cpu import buffers
from minibert_kernels.cpu.compiler import helper
from minibert_kernels.cpu.functions import exp
from minibert_kernels.cpu.launch import Kernel, dense, row_blocks, suits
from minibert_kernels.cpu.machine import LANES
from minibert_kernels.cpu.simd import (
    Floats,
    Indices,
    first,
    if_less,
    largest,
    load,
    splat,
    store,
    total,
)
from minibert_kernels.interface import Array, Result


@helper
def exponentiate(y: Floats, x: Floats, n: int, scale: float) -> tuple[float, float]:
    """y = exp(scale * (x - max x)). Returns the maximum, and the sum of y."""
    peaks = splat(-math.inf)
    for j in range(0, n, LANES):
        values = first(n - j, load(x + j, n - j), -math.inf)
        peaks = if_less(peaks, values, values, peaks)
    peak, sums = largest(peaks), splat(0)
    for j in range(0, n, LANES):
        values = first(n - j, exp((load(x + j, n - j) - peak) * scale), 0)
        store(y + j, values, n - j)
        sums += values
    return peak, total(sums)


@Kernel
def _softmax(task: int, scratch: Floats, y: Floats, x: Floats, m: int, n: int, block: int) -> None:
    for i in range(task * block, min((task + 1) * block, m)):
        row = y + i * n
        share = 1 / exponentiate(row, x + i * n, n, 1.0)[1]
        for j in range(0, n, LANES):
            store(row + j, load(row + j, n - j) * share, n - j)


@Kernel
def _softmax_backward(
    task: int, scratch: Floats, dx: Floats, dy: Floats, y: Floats, m: int, n: int, block: int
) -> None:
    for i in range(task * block, min((task + 1) * block, m)):
        sums, end = splat(0), (i + 1) * n
        for at in range(i * n, end, LANES):
            sums += load(dy + at, end - at) * load(y + at, end - at)
        mean = total(sums)
        for at in range(i * n, end, LANES):
            store(dx + at, load(y + at, end - at) * (load(dy + at, end - at) - mean), end - at)


def softmax(x: Array) -> Result:
    if not suits(x):
        return NotImplemented
    y, m, n = buffers.empty(x.shape), x.size // x.shape[-1], x.shape[-1]
    tasks, block = row_blocks(m, n)
    _softmax(tasks, y, dense(x), m, n, block)

    def backward(dy: Array) -> Array:
        dx = buffers.empty(y.shape)
        _softmax_backward(tasks, dx, dense(dy, y.shape), y, m, n, block)
        return dx

    return y, backward


@Kernel
def _cross_entropy(
    task: int, scratch: Floats, losses: Floats, dlogits: Floats, logits: Floats, targets: Indices,
    weight: float, m: int, n: int, block: int,
) -> None:  # fmt: skip
    """The gradient costs one more pass over a row that is in the cache, so take it now."""
    for i in range(task * block, min((task + 1) * block, m)):
        row, target = dlogits + i * n, targets[i]
        peak, exp_sum = exponentiate(row, logits + i * n, n, 1.0)
        losses[i] = math.log(exp_sum) + (peak - logits[i * n + target])
        for j in range(0, n, LANES):
            store(row + j, load(row + j, n - j) * (weight / exp_sum), n - j)
        row[target] -= weight


def cross_entropy(logits: Array, targets: Array, count: int | None = None) -> Result:
    if not suits(logits, 2) or np.shape(targets) != logits.shape[:1]:
        return NotImplemented
    (m, n), targets = logits.shape, np.ascontiguousarray(targets, np.int64)
    if targets.min() < 0 or targets.max() >= n:
        return NotImplemented
    losses, dlogits, count = buffers.empty((m,)), buffers.empty((m, n)), count or m
    tasks, block = row_blocks(m, n)
    _cross_entropy(tasks, losses, dlogits, dense(logits), targets, 1 / count, m, n, block)
    return losses.sum() / count, lambda dloss: dlogits if dloss == 1 else dlogits * dloss
