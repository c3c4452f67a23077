import numpy as np

from minibert.arrays import Array, Backward
from minibert.swapping import swappable


@swappable
def tanh(x: Array) -> tuple[Array, Backward]:
    """Squash each value into (-1, 1). BERT uses it once, in the pooler."""
    y = np.tanh(x)

    def backward(dy: Array) -> Array:
        return dy * (1 - y**2)

    return y, backward
