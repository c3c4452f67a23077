from minibert.arrays import Array, Backward
from minibert.ops.dropout import dropout
from minibert.ops.layer_norm import Norm, layer_norm
from minibert.randomness import Noise
from minibert.swapping import swappable


@swappable
def add_and_norm(
    x: Array, residual: Array, norm: Norm, noise: Noise | None = None
) -> tuple[Array, Backward[tuple[Array, Array]]]:
    """LayerNorm(residual + Dropout(x)), after each sub-layer (Vaswani et al., 3.1 and 5.4)."""
    dropped, dropout_backward = dropout(x, noise)
    y, norm_backward = layer_norm(residual + dropped, *norm)

    def backward(dy: Array) -> tuple[Array, Array]:
        dsum = norm_backward(dy)  # a sum hands its gradient to both of its terms
        return dropout_backward(dsum), dsum

    return y, backward
