"""The operations of source/rows.cu."""

from functools import partial

import cupy
import numpy as np

from minibert_kernels.cuda.launch import dense, empty, module, per_row, suits
from minibert_kernels.cuda.sums import add_column_sums
from minibert_kernels.cuda.uploads import Rows, upload_keys, upload_rows
from minibert_kernels.interface import (
    Array,
    Noise,
    Norm,
    Parameter,
    Result,
    blocks,
    covers,
    dropout_constants,
)


def noise_arguments(noise: Noise, rows: tuple[int, ...]) -> tuple[Array | None, int, float]:
    """A kernel's `keys`, `threshold` and `scale`."""
    keys = upload_keys(np.broadcast_to(noise[1], rows)) if noise else None
    return keys, *dropout_constants(noise)


def softmax(x: Array) -> Result:
    if not suits(x):
        return NotImplemented
    y = empty(*x.shape)
    per_row("softmax", y.shape, y, dense(x))

    def backward(dy: Array) -> Array:
        dx = empty(*y.shape)
        per_row("softmax_backward", y.shape, dx, dense(dy, y.shape), y)
        return dx

    return y, backward


def tanh(x: Array) -> Result:
    if not suits(x):
        return NotImplemented

    def run(dy: Array | None) -> Array:
        result = empty(*x.shape)
        per_row("squash", x.shape, result, dy, dense(x))
        return result

    return run(None), lambda dy: run(dense(dy, x.shape))


def dropout(x: Array, noise: Noise) -> Result:
    if noise is None or not suits(x):
        return NotImplemented
    shape, mask = x.shape, noise_arguments(noise, x.shape[:-1] or (1,))

    def apply(values: Array) -> Array:
        result = empty(*shape)
        per_row("dropout", shape, result, dense(values, shape), *mask)
        return result

    return apply(x), apply


@covers("dropout", "layer_norm")
def add_and_norm(x: Array, residual: Array | None, norm: Norm, noise: Noise = None) -> Result:
    if not suits(x, 2):
        return NotImplemented
    (gamma, beta, eps), shape, (m, n) = norm, x.shape, x.shape
    y, x_hat, inv_std, mask = empty(m, n), empty(m, n), empty(m), noise_arguments(noise, (m,))
    inputs = dense(x), None if residual is None else dense(residual, shape)
    weights = dense(gamma.value, (n,)), dense(beta.value, (n,))
    per_row("layer_norm", shape, y, x_hat, inv_std, *inputs, *weights, eps, *mask)

    def backward(dy: Array) -> tuple[Array, Array]:
        dy, dsum = dense(dy, shape), empty(m, n)
        dx = empty(m, n) if noise else dsum
        per_row("layer_norm_backward", shape, dx, dsum, dy, x_hat, inv_std, gamma.value, *mask)
        add_column_sums(beta, dy, weighted=(gamma, x_hat))
        return dx, dsum

    return y, backward


def layer_norm(x: Array, gamma: Parameter, beta: Parameter, eps: float) -> Result:
    if not suits(x, 2):
        return NotImplemented
    y, backward = add_and_norm(x, None, (gamma, beta, eps))
    return y, lambda dy: backward(dy)[0]


def bias_gelu(x: Array, tanh: bool, bias: Parameter | None = None) -> Result:
    if not suits(x):
        return NotImplemented
    shared = dense(x), dense(bias.value, x.shape[-1:]) if bias else None, tanh

    def run(dy: Array | None) -> Array:
        result = empty(*x.shape)
        per_row("bias_gelu", x.shape, result, dy, *shared)
        return result

    def backward(dy: Array) -> Array:
        dx = run(dense(dy, x.shape))
        if bias:
            add_column_sums(bias, dx)
        return dx

    return run(None), backward


gelu, gelu_tanh = partial(bias_gelu, tanh=False), partial(bias_gelu, tanh=True)


def embedding(ids: Array, table: Parameter) -> Result:
    if not suits(table.value, 2) or not len(ids):
        return NotImplemented
    rows = upload_rows(ids, len(table.value))
    return _gather(table.value, rows), lambda dy: _scatter_add(table.grad, rows, dy)


def take_rows(x: Array, rows: Array) -> Result:
    if not suits(x, 2) or not len(rows):
        return NotImplemented
    shape, on_device = x.shape, upload_rows(rows, len(x))

    def backward(dy: Array) -> Array:
        dx = cupy.zeros(shape, np.float32)
        _scatter_add(dx, on_device, dy)
        return dx

    return _gather(dense(x), on_device), backward


def _gather(table: Array, rows: Rows) -> Array:
    y = empty(len(rows.ids), table.shape[1])
    per_row("gather", y.shape, y, table, rows.ids)
    return y


def _scatter_add(table: Array, rows: Rows, dy: Array) -> None:
    m, distinct, n = len(rows.ids), len(rows.starts) - 1, table.shape[1]
    # There are two segments, each with many rows. Most tokens have few, but some are common.
    block = 32, min(32, max(blocks(m, distinct), min(m // 1024, 8)))
    grid = distinct, min(blocks(n, 32), blocks(4096, distinct))
    module("rows.cu").launch("scatter_add", grid, block, table, dense(dy, (m, n)), *rows, n)
