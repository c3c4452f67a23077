"""The operations that are mostly a product. In every precision, they take and give float32."""

from minibert_kernels.cuda.cublas import gemm
from minibert_kernels.cuda.launch import dense, per_row, suits
from minibert_kernels.cuda.precisions import Precision
from minibert_kernels.cuda.rows import bias_gelu
from minibert_kernels.cuda.sums import add_column_sums
from minibert_kernels.interface import Array, Dense, Parameter, Result


def _project(precision: Precision, x: Array, weight: Parameter) -> Result:
    def backward(dy: Array) -> Array:
        gemm(precision, dy.T, x, weight.grad, add=True)
        return gemm(precision, dy, weight.value)

    return gemm(precision, x, weight.value.T), backward


def matmul(precision: Precision, a: Array, b: Array) -> Result:
    if not (suits(a, 2) and suits(b, 2)):
        return NotImplemented

    def backward(dc: Array) -> tuple[Array, Array]:
        return gemm(precision, dc, b.T), gemm(precision, a.T, dc)

    return gemm(precision, a, b), backward


def linear(precision: Precision, x: Array, weight: Parameter, bias: Parameter) -> Result:
    if not suits(x, 2):
        return NotImplemented
    y, project_backward = _project(precision, x, weight)
    shape = y.shape
    per_row("add_bias", shape, y, dense(bias.value, shape[1:]))

    def backward(dy: Array) -> Array:
        dy = dense(dy, shape)
        add_column_sums(bias, dy)
        return project_backward(dy)

    return y, backward


def feed_forward(
    precision: Precision, x: Array, expand: Dense, contract: Dense, activation: str = "gelu"
) -> Result:
    if activation not in ("gelu", "gelu_tanh") or not suits(x, 2):
        return NotImplemented
    wide, expand_backward = _project(precision, x, expand[0])
    activated, gelu_backward = bias_gelu(wide, activation != "gelu", expand[1])
    y, contract_backward = linear(precision, activated, *contract)
    return y, lambda dy: expand_backward(gelu_backward(contract_backward(dy)))
