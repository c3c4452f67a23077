"""Dropout, the residual and layer norm, in one visit to each row."""

import math

import numpy as np

from minibert_kernels.cpu import buffers
from minibert_kernels.cpu.functions import dropout_factors
from minibert_kernels.cpu.launch import Kernel, dense, row_blocks, suits
from minibert_kernels.cpu.machine import LANES
from minibert_kernels.cpu.products import add_column_sums
from minibert_kernels.cpu.simd import Floats, Keys, first, load, splat, store, total
from minibert_kernels.interface import Array, Noise, Parameter, Result, covers, dropout_constants


@Kernel
def _norm(
    task: int, scratch: Floats, y: Floats, x_hat: Floats, inv_std: Floats, x: Floats,
    residual: Floats, added: bool, beta: Floats, eps: float,
    gamma: Floats, keys: Keys, threshold: int, scale: float, m: int, n: int, block: int,
) -> None:  # fmt: skip
    for i in range(task * block, min((task + 1) * block, m)):
        row, sums, squares = x_hat + i * n, splat(0), splat(0)
        for j in range(0, n, LANES):
            values = load(x + (i * n + j), n - j)
            if threshold:
                values *= dropout_factors(keys[i], j, threshold, scale)
            if added:
                values += load(residual + (i * n + j), n - j)
            store(row + j, values, n - j)
            sums += values
        mean = total(sums) / n
        for j in range(0, n, LANES):
            centered = first(n - j, load(row + j, n - j) - mean, 0)
            squares += centered * centered
        inv_std[i] = factor = 1 / math.sqrt(total(squares) / n + eps)
        for j in range(0, n, LANES):
            values = (load(row + j, n - j) - mean) * factor
            store(row + j, values, n - j)
            store(y + (i * n + j), values * load(gamma + j, n - j) + load(beta + j, n - j), n - j)


@Kernel
def _norm_backward(
    task: int, scratch: Floats, dx: Floats, dsum: Floats, dgamma: Floats, dbeta: Floats,
    dy: Floats, x_hat: Floats, inv_std: Floats,
    gamma: Floats, keys: Keys, threshold: int, scale: float, m: int, n: int, block: int,
) -> None:  # fmt: skip
    gammas, betas = dgamma + task * n, dbeta + task * n  # this task's own sums
    for j in range(n):
        gammas[j] = betas[j] = 0
    for i in range(task * block, min((task + 1) * block, m)):
        sums, weighted = splat(0), splat(0)
        for j in range(0, n, LANES):
            d, hat = load(dy + (i * n + j), n - j), load(x_hat + (i * n + j), n - j)
            store(gammas + j, load(gammas + j, n - j) + d * hat, n - j)
            store(betas + j, load(betas + j, n - j) + d, n - j)
            dhat = d * load(gamma + j, n - j)
            sums += dhat
            weighted += dhat * hat
        through_mean, through_variance = total(sums) / n, total(weighted) / n
        for j in range(0, n, LANES):
            d, hat = load(dy + (i * n + j), n - j), load(x_hat + (i * n + j), n - j)
            d = (d * load(gamma + j, n - j) - through_mean - hat * through_variance) * inv_std[i]
            store(dsum + (i * n + j), d, n - j)
            if threshold:
                store(dx + (i * n + j), d * dropout_factors(keys[i], j, threshold, scale), n - j)


@Kernel
def _dropout(
    task: int, scratch: Floats, y: Floats, x: Floats,
    keys: Keys, threshold: int, scale: float, m: int, n: int, block: int,
) -> None:  # fmt: skip
    for i in range(task * block, min((task + 1) * block, m)):
        for j in range(0, n, LANES):
            factors = dropout_factors(keys[i], j, threshold, scale)
            store(y + (i * n + j), load(x + (i * n + j), n - j) * factors, n - j)


def noise_arguments(noise: Noise, rows: tuple[int, ...]) -> tuple[Array | None, int, float]:
    """A kernel's `keys`, `threshold` and `scale`."""
    keys = None
    if noise:
        keys = noise[1] if noise[1].shape == rows else np.broadcast_to(noise[1], rows)
        keys = np.ascontiguousarray(keys, np.uint32)
    return keys, *dropout_constants(noise)


def dropout(x: Array, noise: Noise) -> Result:
    if noise is None or not suits(x) or x.ndim < 2:
        return NotImplemented
    shape, m, n = x.shape, x.size // x.shape[-1], x.shape[-1]
    (tasks, block), mask = row_blocks(m, n), noise_arguments(noise, shape[:-1])

    def apply(values: Array) -> Array:
        result = buffers.empty(shape)
        _dropout(tasks, result, dense(values, shape), *mask, m, n, block)
        return result

    return apply(x), apply


@covers("dropout", "layer_norm")
def add_and_norm(
    x: Array, residual: Array | None, norm: tuple[Parameter, Parameter, float], noise: Noise = None
) -> Result:
    gamma, beta, eps = norm
    if not (suits(x, 2) and suits(gamma.value)):
        return NotImplemented
    shape = m, n = x.shape
    y, x_hat, inv_std = buffers.empty(shape), buffers.empty(shape), buffers.empty((m,))
    tasks, block = row_blocks(m, n)
    keys, threshold, scale = noise_arguments(noise, (m,))
    shared = dense(gamma.value, (n,)), keys, threshold, scale, m, n, block
    added = (None, False) if residual is None else (dense(residual, shape), True)
    _norm(tasks, y, x_hat, inv_std, dense(x), *added, dense(beta.value, (n,)), eps, *shared)

    def backward(dy: Array) -> tuple[Array, Array]:
        dsum, (dgamma, dbeta) = buffers.empty(shape), buffers.empty((2, tasks, n))
        dx = buffers.empty(shape) if threshold else dsum
        _norm_backward(tasks, dx, dsum, dgamma, dbeta, dense(dy, shape), x_hat, inv_std, *shared)
        add_column_sums(gamma, dgamma)
        add_column_sums(beta, dbeta)
        return dx, dsum

    return y, backward


def layer_norm(x: Array, gamma: Parameter, beta: Parameter, eps: float) -> Result:
    result = add_and_norm(x, None, (gamma, beta, eps))
    if result is NotImplemented:
        return NotImplemented
    y, backward = result
    return y, lambda dy: backward(dy)[0]
