"""GELU, and the feed-forward network with its bias and GELU fused into one pass."""

from functools import partial

from minibert_kernels.cpu import buffers
from minibert_kernels.cpu.functions import normal
from minibert_kernels.cpu.launch import Kernel, dense, row_blocks, suits
from minibert_kernels.cpu.machine import LANES
from minibert_kernels.cpu.products import FLOAT32, Products, add_column_sums
from minibert_kernels.cpu.simd import Floats, load, store
from minibert_kernels.interface import Array, Dense, Parameter, Result, covers


@Kernel
def _bias_gelu(
    task: int, scratch: Floats, y: Floats, x: Floats, bias: Floats, biased: bool, tanh: bool,
    m: int, n: int, block: int,
) -> None:  # fmt: skip
    for i in range(task * block, min((task + 1) * block, m)):
        for j in range(0, n, LANES):
            z = load(x + (i * n + j), n - j)
            if biased:
                z += load(bias + j, n - j)
            store(y + (i * n + j), z * normal(z, tanh)[0], n - j)


@Kernel
def _bias_gelu_backward(
    task: int, scratch: Floats, dx: Floats, dbias: Floats, dy: Floats, x: Floats, bias: Floats,
    biased: bool, tanh: bool, m: int, n: int, block: int,
) -> None:  # fmt: skip
    """Each task sums its own rows into its own row of dbias, so no two write to one place."""
    sums = dbias + task * n
    for j in range(n):
        sums[j] = 0
    for i in range(task * block, min((task + 1) * block, m)):
        for j in range(0, n, LANES):
            z = load(x + (i * n + j), n - j)
            if biased:
                z += load(bias + j, n - j)
            cdf, pdf = normal(z, tanh)
            dz = load(dy + (i * n + j), n - j) * (cdf + z * pdf)
            store(dx + (i * n + j), dz, n - j)
            store(sums + j, load(sums + j, n - j) + dz, n - j)


def _gelu(x: Array, tanh: bool, bias: Parameter | None = None, in_place: bool = False) -> Result:
    if not suits(x):
        return NotImplemented
    x, m, n = dense(x), x.size // x.shape[-1], x.shape[-1]
    y = x if in_place else buffers.empty(x.shape)
    tasks, block = row_blocks(m, n)
    shared = x, dense(bias.value, (n,)) if bias else None, bias is not None, tanh, m, n, block
    _bias_gelu(tasks, y, *shared)

    def backward(dy: Array, dx: Array | None = None) -> Array:
        dx, dbias = buffers.empty(x.shape) if dx is None else dx, buffers.empty((tasks, n))
        _bias_gelu_backward(tasks, dx, dbias, dense(dy, x.shape), *shared)
        if bias:
            add_column_sums(bias, dbias)
        return dx

    return y, backward


gelu, gelu_tanh = partial(_gelu, tanh=False), partial(_gelu, tanh=True)


@covers("matmul", "linear", "gelu", "gelu_tanh")
def feed_forward(
    x: Array, expand: Dense, contract: Dense, activation: str = "gelu", products: Products = FLOAT32
) -> Result:
    if activation not in ("gelu", "gelu_tanh") or not (suits(x, 2) and products.suits(expand[0])):
        return NotImplemented
    project, project_backward = products.project, products.project_backward
    tanh, in_place = activation != "gelu", not products.has_backward
    wide, gelu_backward = _gelu(project(x, expand[0], None), tanh, expand[1], in_place)
    y = project(wide, contract[0], dense(contract[1].value, contract[0].shape[:1]))
    shape = y.shape

    def backward(dy: Array) -> Array:
        dy = dense(dy, shape)
        dwide = project_backward(dy, wide, contract[0])
        add_column_sums(contract[1], dy)
        return project_backward(gelu_backward(dwide, dwide), x, expand[0])  # ours to overwrite

    return y, backward
