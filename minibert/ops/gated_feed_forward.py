from minibert.arrays import Array, Backward
from minibert.ops.feed_forward import ACTIVATIONS
from minibert.ops.linear import Dense, linear


def gated_feed_forward(
    x: Array, gate: Dense, expand: Dense, contract: Dense, activation: str
) -> tuple[Array, Backward]:
    """`feed_forward` in which each unit is an activated gate times a value (Shazeer, 2020)."""
    scores, gate_backward = linear(x, *gate)  # (N, F)
    gates, activation_backward = ACTIVATIONS[activation](scores)
    values, expand_backward = linear(x, *expand)
    y, contract_backward = linear(gates * values, *contract)

    def backward(dy: Array) -> Array:
        dunits = contract_backward(dy)
        return gate_backward(activation_backward(dunits * values)) + expand_backward(dunits * gates)

    return y, backward
