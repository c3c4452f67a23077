"""The operations of source/rows.cu."""

from functools import partial

import cupy
import numpy as np

from minibert_kernels.cuda.launch import dense, empty, module, per_row, suits, upload
from minibert_kernels.interface import Array, Noise, Parameter, Result, covers, dropout_constants


def add_column_sums(parameter: Parameter, x: Array, factors: Array | None = None) -> None:
    m, n = x.shape
    threads = 32 * min(32, -(-m // 8))
    module("rows.cu").launch("column_sums", -(-n // 32), threads, parameter.grad, x, factors, m, n)


def noise_arguments(noise: Noise, rows: tuple[int, ...]) -> tuple[Array | None, int, float]:
    """A kernel's `keys`, `threshold` and `scale`."""
    keys = upload(np.broadcast_to(noise[1], rows), np.uint32) if noise else None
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


def cross_entropy(logits: Array, targets: Array, count: int | None = None) -> Result:
    if not suits(logits, 2) or np.shape(targets) != logits.shape[:1] or np.min(targets) < 0:
        return NotImplemented
    m, n = logits.shape
    losses, dlogits, on_device = empty(m), empty(m, n), upload(_in_range(targets, n))
    per_row("cross_entropy", (m, n), losses, dlogits, dense(logits), on_device, 1 / (count or m))
    return losses.sum(), lambda dloss: dlogits if dloss == 1 else dlogits * dloss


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
def add_and_norm(
    x: Array, residual: Array | None, norm: tuple[Parameter, Parameter, float], noise: Noise = None
) -> Result:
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
        add_column_sums(gamma, dy, x_hat)
        add_column_sums(beta, dy)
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
    return _gather(table.value, ids), lambda dy: _scatter_add(table.grad, ids, dy)


def take_rows(x: Array, rows: Array) -> Result:
    if not suits(x, 2) or not len(rows):
        return NotImplemented
    shape = x.shape

    def backward(dy: Array) -> Array:
        dx = cupy.zeros(shape, np.float32)
        _scatter_add(dx, rows, dy)
        return dx

    return _gather(dense(x), rows), backward


def _gather(table: Array, ids: Array) -> Array:
    y = empty(len(ids), table.shape[1])
    per_row("gather", y.shape, y, table, upload(_in_range(ids, len(table))))
    return y


def _scatter_add(table: Array, ids: Array, dy: Array) -> None:
    order, n = np.argsort(ids, kind="stable"), table.shape[1]
    distinct, starts = np.unique(ids[order], return_index=True)
    groups = upload(distinct), upload([*starts, len(ids)]), upload(order)
    grid = len(distinct), -(-n // 64)
    module("rows.cu").launch("scatter_add", grid, 64, table, dense(dy, (len(ids), n)), *groups, n)


def _in_range(indices: Array, size: int) -> Array:
    """Checked on the host, where it costs no wait: the device would not notice."""
    if indices.min() < 0 or indices.max() >= size:
        raise IndexError(f"an index is outside 0 to {size - 1}")
    return indices
