import numpy as np

from minibert.arrays import Array, Backward
from minibert.swapping import swappable


@swappable
def softmax(x: Array) -> tuple[Array, Backward]:
    """Turn the scores along the last axis into probabilities: exp(x_i) / sum_j exp(x_j)."""
    # A shift cancels in the ratio, and this one keeps exp from overflowing.
    exp = np.exp(x - x.max(axis=-1, keepdims=True))
    y = exp / exp.sum(axis=-1, keepdims=True)

    def backward(dy: Array) -> Array:
        # The Jacobian is diag(y) - y y^T. Multiplying it out needs no matrix.
        return y * (dy - (dy * y).sum(axis=-1, keepdims=True))

    return y, backward
