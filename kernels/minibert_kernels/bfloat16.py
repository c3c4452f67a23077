"""A product in bfloat16, in NumPy: what `--precision mixed` computes on a CPU.

A bfloat16 is the top half of a float32. It keeps the sign and all eight bits of the exponent, so
it has the same range, and a small gradient needs no loss scale. It loses 16 of the 24 significant
bits, which leaves between two and three decimal digits.

That is enough for a product's inputs, whose errors are independent and largely cancel. It is not
enough for a running sum, or for a weight that takes small steps: those stay in float32. Every
linear layer and attention's two products call `matmul`, so this one replacement covers them all.
"""

import numpy as np

from minibert_kernels.interface import Array, Result


def rounded(x: Array) -> Array:
    """The nearest bfloat16, as a float32. A tie goes to the one whose last bit is 0."""
    bits = np.asarray(x, np.float32).view(np.uint32)
    nearest = (bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000
    return np.where(np.isnan(x), x, nearest.view(np.float32))


def matmul(a: Array, b: Array) -> Result:
    if not a.dtype == b.dtype == np.float32:
        return NotImplemented

    def backward(dc: Array) -> tuple[Array, Array]:
        dc = rounded(dc)
        return dc @ rounded(b).mT, rounded(a).mT @ dc

    return rounded(a) @ rounded(b), backward
