"""The operations of source/adamw.cu."""

import functools
from collections.abc import Sequence

import cupy

from minibert_kernels.cuda.launch import empty, module, suits
from minibert_kernels.interface import Array, Segment, Step, adamw_constants, chunks


@functools.lru_cache(maxsize=4)
def _chunks(segments: tuple[Segment, ...], size: int) -> tuple[Array, Array]:
    spans, rates = chunks(segments, size, 1 << 14)
    return cupy.asarray(spans), cupy.asarray(rates)


def gradient_norm(grads: Array, segments: Sequence[Segment]) -> Array:
    if not suits(grads, 1):
        return NotImplemented
    spans, rates = _chunks(tuple(segments), len(grads))
    sums, norm = empty(len(spans)), empty()
    module("adamw.cu").launch("squares", len(spans), 256, sums, grads, spans, rates)
    module("adamw.cu").launch("root_of_sum", 1, 1024, norm, sums, len(sums))
    return norm


def adamw_update(
    values: Array, grads: Array, mean: Array, square: Array, segments: Sequence[Segment], step: Step
) -> None:
    if not suits(values, 1) or not values.shape == grads.shape == mean.shape == square.shape:
        return NotImplemented
    spans, rates = _chunks(tuple(segments), len(values))
    arrays = values, grads, mean, square, spans, rates
    module("adamw.cu").launch("adamw", len(spans), 256, *arrays, *adamw_constants(step))
