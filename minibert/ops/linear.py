from typing import NamedTuple

from minibert.arrays import Array, Backward
from minibert.ops.matmul import matmul
from minibert.parameters import Parameter
from minibert.swapping import swappable


class Dense(NamedTuple):
    """The weights of one linear layer, for `linear(x, *dense)`."""

    weight: Parameter  # (out, in), as checkpoints store it
    bias: Parameter  # (out,)


@swappable
def linear(x: Array, weight: Parameter, bias: Parameter) -> tuple[Array, Backward]:
    """y = x W^T + b: the same affine map for each token, (N, in) to (N, out)."""
    product, matmul_backward = matmul(x, weight.value.T)
    y = product + bias.value

    def backward(dy: Array) -> Array:
        bias.grad += dy.sum(axis=0)  # every token used the same bias
        dx, dweight_transposed = matmul_backward(dy)
        weight.grad += dweight_transposed.T
        return dx

    return y, backward
