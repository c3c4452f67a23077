"""The launches of source/sums.cu."""

from minibert_kernels.cuda.launch import empty, module
from minibert_kernels.interface import Array, Parameter, blocks

_ROWS = 128  # that one block of the first stage sums


def add_column_sums(
    parameter: Parameter,
    x: Array,
    weighted: tuple[Parameter, Array] | None = None,
    *,
    element: str = "float32",
    scale: float = 1,
) -> None:
    """Add the sum of x's rows to a gradient, and perhaps that of x * factors to another."""
    (m, pitch), n, kernels = x.shape, len(parameter.grad), module("sums.cu", element)
    second, factors = (weighted[0].grad, weighted[1]) if weighted else (None, None)
    count = 2 if weighted else 1
    if m > _ROWS or weighted or element != "float32":
        partials = empty(count, parts := min(blocks(m, _ROWS), 1024), n)
        grid = blocks(n, 32), parts
        kernels.launch("partial_sums", grid, (32, 8), partials, x, factors, m, n, pitch)
        x, m = partials, parts
    grid = blocks(n, 32), count
    kernels.launch("add_sums", grid, (32, min(m, 8)), parameter.grad, second, x, scale, m, n)
