"""exp, the normal distribution and the dropout hash, on whole vectors.

The C library's versions take one number at a time, and would cost more than the matrix products.
"""

import math

from minibert_kernels.cpu.compiler import inlined
from minibert_kernels.cpu.simd import Vector, absolute, bits_to_exponent, count_from, if_less

_ROUNDER = 1.5 * 2**23 + 127  # adding it leaves round(x) + 127 in a float's lowest bits
_LOG2_E, _LN2_HIGH, _LN2_LOW = 1 / math.log(2), 355 / 512, math.log(2) - 355 / 512
_PDF_SCALE, _TANH_SCALE = 1 / math.sqrt(2 * math.pi), 2 * math.sqrt(2 / math.pi)


@inlined
def exp(x: Vector) -> Vector:
    """For x <= 0. With x = n ln 2 + r, e^x is 2^n, which is free, times a short series in r."""
    shifted = x * _LOG2_E + _ROUNDER
    n = shifted - _ROUNDER
    r = x - n * _LN2_HIGH - n * _LN2_LOW  # in two parts, so that the first product is exact
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    # e^-60 counts for nothing, and far smaller numbers would slow the processor down.
    return if_less(x, -60, 0, series * bits_to_exponent(shifted))


@inlined
def normal(x: Vector, tanh: bool) -> tuple[Vector, Vector]:
    """The normal distribution's cdf and pdf, or GELU's tanh approximation of them."""
    if tanh:  # (1 + tanh(u)) / 2 is the logistic function of 2u
        e = exp(absolute(x) * (1 + 0.044715 * x * x) * -_TANH_SCALE)
        tail = e / (1 + e)
        pdf = tail * (1 - tail) * _TANH_SCALE * (1 + 3 * 0.044715 * x * x)
    else:  # Abramowitz and Stegun's formula 26.2.17, good to 7.5e-8
        pdf = exp(-0.5 * x * x) * _PDF_SCALE
        t = 1 / (1 + 0.2316419 * absolute(x))
        series = -0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))
        tail = pdf * t * (0.319381530 + t * series)
    return if_less(x, 0, tail, 1 - tail), pdf


@inlined
def fold(key: int, number: int) -> int:
    """The reference's hash, for one key. Numba computes in 64 bits, so cut back to 32."""
    x = (key + number * 0x9E3779B9) & 0xFFFFFFFF
    x = ((x ^ (x >> 16)) * 0x85EBCA6B) & 0xFFFFFFFF
    x = ((x ^ (x >> 13)) * 0xC2B2AE35) & 0xFFFFFFFF
    return x ^ (x >> 16)


@inlined
def dropout_factors(key: int, column: int, threshold: int, scale: float) -> Vector:
    """0 or `scale` for LANES columns of the row that has this key: the same hash, in lanes."""
    x = count_from(column) * 0x9E3779B9 + key
    x = (x ^ (x >> 16)) * 0x85EBCA6B
    x = (x ^ (x >> 13)) * 0xC2B2AE35
    return if_less(x ^ (x >> 16), threshold, 0, scale)
