import math

import numpy as np
import scipy

from minibert.arrays import Array, Backward
from minibert.swapping import swappable


@swappable
def gelu(x: Array) -> tuple[Array, Backward]:
    """x times the chance that a standard normal lies below x (Hendrycks and Gimpel, 2016)."""
    cdf = 0.5 * (1 + scipy.special.erf(x / math.sqrt(2)))
    y = x * cdf

    def backward(dy: Array) -> Array:
        pdf = np.exp(-0.5 * x**2) / math.sqrt(2 * math.pi)  # the derivative of the cdf
        return dy * (cdf + x * pdf)

    return y, backward
