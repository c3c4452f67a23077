import numpy as np

from minibert.arrays import Array, Backward
from minibert.randomness import Noise
from minibert.swapping import swappable


@swappable
def dropout(x: Array, noise: Noise | None) -> tuple[Array, Backward]:
    """Zero values at random, and scale the rest to keep the mean (Srivastava et al., 2014).

    `noise` has a key for each row of x. Without it, as at inference, x passes through.
    """
    if noise is None:
        return x, lambda dy: dy
    keep = np.asarray(noise.keep(x.shape[-1]), like=x)
    y = x * keep / (1 - noise.rate)

    def backward(dy: Array) -> Array:
        return dy * keep / (1 - noise.rate)

    return y, backward
