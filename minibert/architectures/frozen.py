"""Weights that are not trained. The gradient passes through them, and none is computed for them.

Of the two products in a linear layer's backward, that leaves one. The model's code does not change:
inside `frozen`, the operations that would do the other are wrapped.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from minibert.arrays import Array, Backward
from minibert.ops import matmul
from minibert.parameters import Parameter, Parameters
from minibert.swapping import Operation, wrapping
from minibert.views import buffers_of


@contextmanager
def frozen(parameters: Parameters) -> Iterator[None]:
    """For a block. Any gradients that they had are kept."""
    buffers = buffers_of(parameters.flat)
    before, buffers.frozen = buffers.frozen, True
    try:
        with wrapping({"linear": _linear, "minibert.project": _project, "embedding": _embedding}):
            yield
    finally:
        buffers.frozen = before


def is_frozen(parameter: Parameter) -> bool:
    return buffers_of(parameter).frozen


def _linear(
    linear: Operation, x: Array, weight: Parameter, bias: Parameter
) -> tuple[Array, Backward]:
    y, backward = linear(x, weight, bias)
    return y, (lambda dy: matmul(dy, weight.value)[0]) if is_frozen(weight) else backward


def _project(project: Operation, x: Array, weight: Parameter) -> tuple[Array, Backward]:
    (y, backward), matrix = project(x, weight), weight.value.reshape(x.shape[1], -1)
    return y, (lambda dy: matmul(dy, matrix.T)[0]) if is_frozen(weight) else backward


def _embedding(embedding: Operation, ids: Array, table: Parameter) -> tuple[Array, Backward[None]]:
    y, backward = embedding(ids, table)
    return y, (lambda dy: None) if is_frozen(table) else backward
