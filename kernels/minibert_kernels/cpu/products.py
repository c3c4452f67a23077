"""matmul and linear, by our own GEMM, or by BLAS on a processor that ours is not tuned for."""

import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np

from minibert_kernels.cpu import buffers
from minibert_kernels.cpu.gemm import gemm
from minibert_kernels.cpu.launch import Kernel, dense, suits
from minibert_kernels.cpu.machine import GEMM, L2_BYTES, THREADS, WIDE
from minibert_kernels.cpu.simd import Floats, load_wide, store
from minibert_kernels.interface import Array, Parameter, Result, blocks, covers

_Copy = TypeVar("_Copy")


class NarrowCopies(Generic[_Copy]):
    """Each weight in a narrow format, made on first use and again whenever the weight changes."""

    def __init__(self, make: Callable[[Array], _Copy]) -> None:
        self._make = make
        self._made = weakref.WeakKeyDictionary[Parameter, tuple[int, _Copy]]()

    def __getitem__(self, weight: Parameter) -> _Copy:
        version = weight.version
        if (entry := self._made.get(weight)) is None or entry[0] != version:
            entry = self._made[weight] = version, self._make(dense(weight.value))
        return entry[1]

    def has(self, weight: Parameter) -> bool:
        return self._made.get(weight, (None,))[0] == weight.version


def streaming_tasks(m: int, n: int, row_bytes: int, tile_rows: int) -> tuple[int, int, int]:
    """For x W^T with a packed W: how many tasks, and the height and width of each.

    A task's rows of x stay in the cache while the panels go by.
    """
    down = blocks(m * row_bytes, L2_BYTES // 4)
    across = 1 if m * n * row_bytes < 1_000_000 else 2 * THREADS
    height, width = blocks(m, down * tile_rows) * tile_rows, blocks(n, across * WIDE) * WIDE
    return blocks(m, height) * blocks(n, width), height, width


class Products:
    """The products that the kernels are made of. `mixed` and `quantized` have their own."""

    has_backward = True
    copies: NarrowCopies[Any] = NarrowCopies(dense)  # float32 needs none

    def multiply(self, c: Array, a: Array, b: Array, bias: Array | None, add: bool) -> None:
        """c = a @ b (+ bias), or c += a @ b."""
        if GEMM == "own":
            gemm(c, a, b, bias, add)
        elif add:
            c += self.product(a, b)
        else:
            np.matmul(a, b, out=c)
            if bias is not None:
                c += bias

    def project(self, x: Array, weight: Parameter, bias: Array | None) -> Array:
        """x W^T + bias."""
        return self.product(x, weight.value.T, bias)

    def suits(self, weight: Parameter) -> bool:
        """A weight that has a copy is not looked at, since it may have been left in its file."""
        return self.copies.has(weight) or suits(weight.value, 2)

    def product(self, a: Array, b: Array, bias: Array | None = None) -> Array:
        c = buffers.empty((a.shape[0], b.shape[1]))
        self.multiply(c, a, b, bias, add=False)
        return c

    def project_backward(self, dy: Array, x: Array, weight: Parameter) -> Array:
        self.multiply(weight.grad, dy.T, x, None, add=True)
        return self.product(dy, weight.value)


FLOAT32 = Products()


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


def matmul(a: Array, b: Array, products: Products = FLOAT32) -> Result:
    if not (suits(a, 2) and suits(b, 2)):
        return NotImplemented

    def backward(dc: Array) -> tuple[Array, Array]:
        return products.product(dense(dc), b.T), products.product(a.T, dense(dc))

    return products.product(a, b), backward


@covers("matmul")
def linear(x: Array, weight: Parameter, bias: Parameter, products: Products = FLOAT32) -> Result:
    if not (suits(x, 2) and products.suits(weight)):
        return NotImplemented
    y = products.project(x, weight, dense(bias.value, weight.shape[:1]))
    shape = y.shape

    def backward(dy: Array) -> Array:
        dy = dense(dy, shape)
        dx = products.project_backward(dy, x, weight)
        add_column_sums(bias, dy)
        return dx

    return y, backward
