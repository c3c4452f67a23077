"""matmul and linear, by our own GEMM, or by BLAS on a processor that ours is not tuned for."""

import weakref

import numpy as np

from minibert_kernels.cpu import buffers
from minibert_kernels.cpu.gemm import gemm, pack_whole
from minibert_kernels.cpu.launch import Kernel, dense, suits
from minibert_kernels.cpu.machine import GEMM, WIDE
from minibert_kernels.cpu.simd import Floats, load_wide, store
from minibert_kernels.interface import Array, Parameter, Result, covers


def product(a: Array, b: Array, bias: Array | None = None, packed: Array | None = None) -> Array:
    c = buffers.empty((a.shape[0], b.shape[1]))
    if GEMM == "own":
        gemm(c, a, b, bias, False, packed)
    else:
        np.matmul(a, b, out=c)
        if bias is not None:
            c += bias
    return c


class _Packed:
    seen = filled = -1  # versions of the weight
    panels: Array | None = None


_packed: "weakref.WeakKeyDictionary[Parameter, _Packed]" = weakref.WeakKeyDictionary()


def project(x: Array, weight: Parameter, bias: Array | None) -> Array:
    """x W^T + bias. A weight that is used twice without changing, as in inference, stays packed."""
    version, w = weight.version, dense(weight.value)
    entry = _packed.get(weight) or _packed.setdefault(weight, _Packed())
    if entry.seen == version != entry.filled and GEMM == "own":
        entry.panels, entry.filled = pack_whole(w.T, entry.panels), version
    entry.seen = version
    return product(x, w.T, bias, entry.panels if entry.filled == version else None)


def project_backward(dy: Array, x: Array, weight: Parameter) -> Array:
    if GEMM == "own":
        gemm(weight.grad, dy.T, x, None, add=True)
    else:
        weight.grad += product(dy.T, x)
    return product(dy, weight.value)


@Kernel
def _column_sums(task: int, scratch: Floats, sums: Floats, x: Floats, m: int, n: int) -> None:
    j = task * WIDE
    for top in range(0, m, 256):  # in blocks, for less rounding error
        column = load_wide(x, 0)
        for i in range(top, min(top + 256, m)):
            column += load_wide(x + (i * n + j), n - j)
        store(sums + j, load_wide(sums + j, n - j) + column, n - j)


def add_column_sums(parameter: Parameter, x: Array) -> None:
    _column_sums(-(-x.shape[1] // WIDE), parameter.grad, x, *x.shape)


def matmul(a: Array, b: Array) -> Result:
    if not (suits(a, 2) and suits(b, 2)):
        return NotImplemented

    def backward(dc: Array) -> tuple[Array, Array]:
        return product(dense(dc), b.T), product(a.T, dense(dc))

    return product(a, b), backward


@covers("matmul")
def linear(x: Array, weight: Parameter, bias: Parameter) -> Result:
    if not (suits(x, 2) and suits(weight.value, 2)):
        return NotImplemented
    y = project(x, weight, dense(bias.value, weight.value.shape[:1]))
    shape = y.shape

    def backward(dy: Array) -> Array:
        dy = dense(dy, shape)
        add_column_sums(bias, dy)
        return project_backward(dy, x, weight)

    return y, backward
