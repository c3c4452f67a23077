"""A linear layer in 8-bit integers, in NumPy: what `--precision int8` computes on every backend.

Each row of x, and each row of W, becomes small integers and a step. Their dot products are then
exact in 32 bits, and the steps are multiplied back in afterwards.

A few of BERT's features are tens of times as large as the rest. They would set a row's step, and
most other features would round to one or two values. So both x and W are first rotated, which
leaves x W^T as it was, but spreads each large feature thinly over many (Ashkboos et al., 2024).
That needs no calibration data, and a token's result does not depend on the rest of its batch.
"""

import math

import numpy as np

from minibert_kernels.interface import Array, Parameter, Result, covers

# A weight is from -127 to 127, and an activation from 0 to 127. AVX2 is fastest if it may add four
# products in 16 bits, so the positive weights among four must add up to at most 258, and likewise
# the negative. Aiming at 256 leaves room for rounding. After the rotation, it costs little.
LEVELS, OF_A_SUM = np.float32(127), np.float32(127 / 256)


def sizes(features: int) -> tuple[int, int]:
    """A row's length once it is padded with zeros, and that of the groups which are rotated."""
    padded = -(-features // 64) * 64
    return padded, math.gcd(padded, 256)


def rotate(x: Array) -> Array:
    """The Walsh-Hadamard transform of each group of features: a rotation, times sqrt(group)."""
    padded, group = sizes(x.shape[1])
    x, distance = np.pad(x, [(0, 0), (0, padded - x.shape[1])]), 1
    while distance < group:  # replace each pair of features by their sum and their difference
        a, b = x.reshape(len(x), -1, 2, distance).transpose(2, 0, 1, 3)
        x, distance = np.stack([a + b, a - b], axis=2).reshape(len(x), padded), 2 * distance
    return x


def _in_steps(x: Array, extent: Array) -> tuple[Array, Array]:
    """The nearest whole number of steps, if `extent` is LEVELS of them; and the step."""
    return np.rint(x * (LEVELS / np.maximum(extent, np.float32(1e-30)))), extent / LEVELS


def _extent(w: Array) -> Array:
    """Each row's largest weight, or what its sums need: of features 0, 1, 4, 5 and 2, 3, 6, 7."""
    one_sign = np.maximum(np.stack([w, -w], axis=1), 0).reshape(len(w), -1, 2, 2, 2)
    sums = one_sign.sum(axis=4).sum(axis=2).reshape(len(w), -1)
    return np.maximum(np.abs(w).max(axis=1), OF_A_SUM * sums.max(axis=1))[:, None]


def no_backward(dy: Array) -> Array:
    raise RuntimeError("int8 is for inference, and has no backward pass.")


@covers("matmul")
def linear(x: Array, weight: Parameter, bias: Parameter) -> Result:
    if x.dtype != np.float32 or x.ndim != 2 or not x.size:
        return NotImplemented
    group, x, w = sizes(x.shape[1])[1], rotate(x), rotate(weight.value)
    low = x.min(axis=1, keepdims=True)
    x_whole, x_step = _in_steps(x - low, x.max(axis=1, keepdims=True) - low)
    w_whole, w_step = _in_steps(w, _extent(w))
    # x is about low + x_step * x_whole. BLAS has no integers, but float64 holds these sums exactly.
    sums = (x_whole.astype(np.float64) @ w_whole.T).astype(np.float32)
    y = (x_step * sums + low * w_whole.sum(axis=1)) * (w_step.T / group)
    return y + bias.value, no_backward
