import numpy as np

from minibert.arrays import Array, Backward
from minibert.ops.gelu import gelu
from minibert.swapping import swappable


@swappable
def geglu(x: Array) -> tuple[Array, Backward]:
    """gelu(a) * b, for x = [a, b]: each unit has a gate (Shazeer, 2020). (N, 2F) to (N, F)."""
    a, b = np.split(x, 2, axis=-1)
    gate, gelu_backward = gelu(a)
    y = gate * b

    def backward(dy: Array) -> Array:
        # Each factor of a product gets dy times the other.
        return np.concatenate([gelu_backward(dy * b), dy * gate], axis=-1)

    return y, backward
