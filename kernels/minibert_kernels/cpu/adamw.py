"""The gradient's norm, and clipping + AdamW + clearing the gradient in one pass over memory."""

import functools
from collections.abc import Sequence

import numpy as np

from minibert_kernels.cpu import buffers
from minibert_kernels.cpu.launch import Kernel, suits
from minibert_kernels.cpu.machine import LANES, WIDE
from minibert_kernels.cpu.simd import (
    Floats,
    Indices,
    absolute,
    if_less,
    load,
    load_wide,
    splat,
    sqrt,
    store,
    total,
)
from minibert_kernels.interface import Array, Segment, Step, adamw_constants, chunks

_chunks = functools.lru_cache(maxsize=4)(functools.partial(chunks, longest=1 << 17))


@Kernel
def _squares(
    task: int, scratch: Floats, sums: Floats, grads: Floats, spans: Indices, rates: Floats
) -> None:
    stop, squares = spans[2 * task + 1], load_wide(grads, 0)
    if rates[2 * task]:
        for i in range(spans[2 * task], stop, WIDE):
            g = load_wide(grads + i, stop - i)
            squares += g * g
    sums[task] = total(squares)


@Kernel
def _adamw(
    task: int, scratch: Floats, values: Floats, grads: Floats, mean: Floats, square: Floats,
    spans: Indices, rates: Floats, lr: float, clip: float, gain1: float, gain2: float, eps: float,
    correction1: float, correction2: float,
) -> None:  # fmt: skip
    stop, rate, decay = spans[2 * task + 1], lr * rates[2 * task], rates[2 * task + 1]
    for i in range(spans[2 * task], stop, LANES):
        n = stop - i
        g = load(grads + i, n) * clip
        if total(absolute(g)) != 0:  # most embeddings have none, and a write costs bandwidth
            store(grads + i, splat(0), n)
        if rates[2 * task]:
            w, m, v = load(values + i, n), load(mean + i, n), load(square + i, n)
            m += gain1 * (g - m)
            v += gain2 * (g * g - v)
            # An average that has all but died away would soon slow the processor down.
            store(mean + i, if_less(absolute(m), 1e-30, 0, m), n)
            store(square + i, if_less(v, 1e-32, 0, v), n)
            step = m * correction1 / (sqrt(v * correction2) + eps)
            store(values + i, w - rate * (step + decay * w), n)


def gradient_norm(grads: Array, segments: Sequence[Segment]) -> Array:
    if not suits(grads, 1):
        return NotImplemented
    spans, rates = _chunks(tuple(segments), len(grads))
    sums = buffers.empty((len(spans),))
    _squares(len(spans), sums, grads, spans, rates)
    return np.sqrt(sums.sum(dtype=np.float64))


def adamw_update(
    values: Array,
    grads: Array,
    mean: Array,
    square: Array,
    segments: Sequence[Segment],
    step: Step,
) -> None:
    if not suits(values, 1) or not values.shape == grads.shape == mean.shape == square.shape:
        return NotImplemented
    spans, rates = _chunks(tuple(segments), len(values))
    _adamw(len(spans), values, grads, mean, square, spans, rates, *adamw_constants(step))
