import numpy as np

from minibert.arrays import Array, Backward
from minibert.swapping import swappable


@swappable
def relu(x: Array) -> tuple[Array, Backward]:
    """max(x, 0): the original Transformer's activation, which BERT replaces with GELU."""
    y = np.maximum(x, 0)

    def backward(dy: Array) -> Array:
        return dy * (x > 0)

    return y, backward
