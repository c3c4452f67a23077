import math

import numpy as np

from minibert.arrays import Array, Backward
from minibert.swapping import swappable


@swappable
def gelu_tanh(x: Array) -> tuple[Array, Backward]:
    """GELU with the normal cdf approximated by a tanh, as in Google's later code."""
    scale, cubic = math.sqrt(2 / math.pi), 0.044715
    t = np.tanh(scale * x * (1 + cubic * x**2))
    cdf = 0.5 * (1 + t)
    y = x * cdf

    def backward(dy: Array) -> Array:
        pdf = 0.5 * (1 - t**2) * scale * (1 + 3 * cubic * x**2)
        return dy * (cdf + x * pdf)

    return y, backward
