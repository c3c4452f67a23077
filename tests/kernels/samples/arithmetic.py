"""Right kernels whose results would be different in Python's arithmetic, or in NumPy's."""

import math
from math import exp

import numpy as np

from minibert_kernels.gpu import cuda, float32, int32, uint32
from tests.kernels.samples.sample import blank, collector

SAMPLES = []
right = collector(SAMPLES)
INF, NAN = math.inf, math.nan
WIDENED = [400, 4 * 10**18, -100, 2**63 - 2, 144, -29, 3, 2, 0, 2**32 - 200, -2, 1]


@right((1, 1), np.uint8([200]), np.int32([2e9]), blank(12, dtype="i8"), gives=WIDENED)
def integers_widen_to_64_bits_and_wrap_there(byte, word, y):
    b, w = byte[0], word[0]
    y[0], y[1], y[2] = b + b, w * w, b - 300
    y[3] = (b // 100) * (2**62 - 1) + (b << 61)
    byte[0] += b
    y[4], y[5], y[6] = byte[0], -int32(b) // 7, -int32(b) % 7
    y[7], y[8] = (b > 1) + (w > 1), ~(b > 1)
    y[9], y[10], y[11] = uint32(0 - b), int(b / -70), (b - 199) ** 70


@right((1, 1), np.float32([2**24, 1, 0.1]), 1, blank(6, dtype="f8"), gives=[0, 1, 1, 0, 1, 2])
def a_float32_becomes_a_float64_beside_a_python_number(x, one, y):
    y[0] = x[0] + x[1] - x[0]
    y[1] = x[0] + 1.0 - x[0]
    y[2] = x[0] + one - x[0]
    y[3], y[4], y[5] = x[2] == 0.1, x[2] == float32(0.1), round(x[1] + 1.5)


@right((1, 1), np.float32([0, 1]), blank(10), gives=[INF, NAN, -INF, NAN, 0, 1, 1, NAN, -2, INF])
def nothing_raises(x, y):
    zero, one = x
    y[0], y[1] = 1 / int(zero), 0.0 / float(zero)
    y[2], y[3], y[4] = math.log(zero), math.sqrt(-one), 1 / (1 + exp(1000 * one))
    y[5], y[6] = max(y[1], one), min(one, y[1])
    y[7], y[8], y[9] = np.maximum(y[1], one), math.floor(-1.5 * one), one * 1e300


HALF = [math.tanh(0.5), math.erf(0.5), 0.5**1.5, math.log1p(0.5), 1.25, 0.5, 4, 0.5 ** (1 / 3)]


@right((1, 1), np.float32([0.5]), blank(8), gives=HALF)
def functions_of_a_float32(x, y):
    v = x[0]
    y[0], y[1], y[2], y[3] = math.tanh(v), math.erf(v), math.pow(v, v + v + v), math.log1p(v)
    y[4], y[5] = cuda.fma(v, v, float32(1)), cuda.selp(math.isnan(v), -v, abs(-v))
    y[6], y[7] = math.ldexp(v, 3), cuda.cbrt(v)


@right((1, 1), np.int32([-8, 12]), blank(7, dtype="i8"), gives=[29, 61, 28, 60, 3, 3 << 28, 32])
def bits_depend_on_the_type(x, y):
    y[0], y[1] = cuda.popc(x[0]), cuda.popc(x[0] + 0)
    y[2], y[3], y[4] = cuda.clz(x[1]), cuda.clz(x[1] + 0), cuda.ffs(x[1])
    y[5], y[6] = cuda.brev(uint32(x[1])), cuda.clz(cuda.threadIdx.x)


@right((1, 3), 20, blank(3, dtype="i4"), gives=[20, 5, 2])
def mandelbrot(limit, y):
    i = cuda.grid(1)
    c, z = complex(i / 2, 0), 0.0j
    while y[i] < limit and z.real * z.real + z.imag * z.imag < 4:
        z = z * z + c
        y[i] += 1


@right((1, 2), 7, (2, 0.5), None, blank(2), gives=[3.5, 4.5])
def scalars_tuples_and_none(n, pair, nothing, y):
    i = cuda.grid(1)
    for _ in range(n / pair[0]):  # Numba drops the fraction
        y[i] += 1
    if nothing is None:
        y[i] += i + pair[1]
