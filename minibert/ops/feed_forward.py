from minibert.arrays import Array, Backward
from minibert.ops.gelu import gelu
from minibert.ops.gelu_tanh import gelu_tanh
from minibert.ops.linear import Dense, linear
from minibert.ops.relu import relu
from minibert.ops.tanh import tanh
from minibert.swapping import swappable

# BERT's is gelu, with tanh in the pooler. The other two are for other people's checkpoints.
ACTIVATIONS = {"gelu": gelu, "gelu_tanh": gelu_tanh, "relu": relu, "tanh": tanh}


@swappable
def feed_forward(
    x: Array, expand: Dense, contract: Dense, activation: str = "gelu"
) -> tuple[Array, Backward]:
    """Two linear layers around an activation, token by token (Vaswani et al., equation 2)."""
    wide, expand_backward = linear(x, *expand)  # (N, F)
    activated, activation_backward = ACTIVATIONS[activation](wide)
    y, contract_backward = linear(activated, *contract)  # (N, H)

    def backward(dy: Array) -> Array:
        return expand_backward(activation_backward(contract_backward(dy)))

    return y, backward
