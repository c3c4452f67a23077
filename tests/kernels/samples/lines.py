"""Kernels of a line or two, on either side of what Numba compiles."""

import cmath
import enum
import math
import random
from collections import namedtuple

import numpy as np

from minibert_kernels.gpu import cuda, float32
from tests.kernels.samples.sample import Sample, ramp

# x and y are four float32s, k is four int32s, and m is 4 x 4. The first thread alone runs.
UNCOMPILABLE = {
    "cuda.shared.array((TILE, TILE + 1), float32)": "even TILE + 1",
    "cuda.shared.array(cuda.blockDim.x, float32)": "not constant",
    "cuda.local.array(x.size, float32)": "not constant",
    "cuda.local.array(0, float32)": "shape (0,)",
    "cuda.local.array(4, float)": "dtype",
    "a = [1, 2, 3]; y[0] = a[k[0]]": "a list",
    "if x[0] > 9: a = [v for v in x]": "a list",
    "y[0] = {1: 2}[1]": "a dict",
    "y[0] = k[0] in {1, 2}": "a set",
    "y[0] = sum(v for v in x)": "a generator",
    "try: y[0] = 1\nexcept Exception: pass": "try",
    "import math": "an import",
    "global TILE; TILE = 3": "a global",
    "a, *b = m.shape": "starred",
    "print(f'{x[0]:.2f}')": "formatted string",
    "print('%d' % k[0])": "formatted string",
    "print(x)": "print() of an array",
    "print(1, end='')": "end=",
    "if x[0] > 9: return 1": "returns a value",
    "return twice(x[0])": "returns a value",
    "if x[0] > 9: y[0] = nowhere": "nowhere, which is not defined",
    "if x[0] > 9: cuda.syncthread()": "is it syncthreads?",
    "cuda.synchronize()": "cuda.synchronize",
    "y[0] = cuda.threadIdx[0]": "an index on cuda.threadIdx",
    "y[cuda.threadIdx] = 1": "cuda.threadIdx as an index; name an axis",
    "i, j = cuda.grid(1)": "cuda.grid(1) gives one number",
    "y[0] = cuda.grid(4)[0]": "1, 2 or 3",
    "y[0] = undecorated(x[0])": "device=True",
    "y[0] = LIST[0]": "LIST, which is a list",
    "TABLE[0] = 1": "read-only",
    "y[0] = np.zeros(3)[0]": "np.zeros",
    "y[0] = np.exp(x[0])": "math module",
    "y[0] = np.dot(x, x)": "np.dot",
    "y[0] = np.random.rand()": "np.random.rand",
    "y[0] = random.random()": "random.random",
    "y[0] = math.factorial(3)": "math.factorial",
    "y[0] = math.log(x[0], 2)": "2 argument",
    "y[0] = math.sqrt(x)": "an array where one number",
    "for i in reversed(range(3)): pass": "reversed",
    "y[0] = x.max()": ".max",
    "y[0] = x[0].astype(np.int32)": ".astype",
    "y[k[0] / 2] = 1": "a float64 as an index",
    "y[math.floor(x[0])] = 1": "a float32 as an index",
    "y[x[0] > 0] = 1": "a bool as an index",
    "y[0] = x[k][0]": "an array as an index",
    "y[0] = x[0, 0]": "2 indices",
    "y[0] = m[0]": "an array where one number",
    "y[:] = x": "one array to another",
    "y += 1": "whole array",
    "y[0] = (2 * x)[0]": "whole array",
    "if x: pass": "whole array",
    "y[0] = x[0] << 1": "bitwise",
    "y[0] = 1j * x[0]": "complex",
    "y[0] = 18446744073709551616": "64 bits",
    "y[0] = cuda.selp(x[0] > 0, x[0], 0)": "different types",
    "cuda.atomic.add(y[0], 1)": "(array, index, value)",
    "cuda.atomic.add(m, 0, 1)": "a tuple of 2",
    "cuda.atomic.exch(y, 0, 1)": "on float32",
    "cuda.atomic.inc(k, 0, 1)": "on int32",
    "cuda.shfl_sync(-1, x[0] > 0, 0)": "a shuffle of bool",
    "cuda.syncthreads_count(x[0])": "as a vote",
    "y[0] = first_of_ints(x)": "signature",
}
NOT_EMULATED = {
    "y[0] = x.mean()": ".mean",
    "y[0] = np.sum(x)": "np.sum",
    "np.sin(x, y)": "np.sin",
    "y[0] = cmath.exp(1j).real": "cmath.exp",
    "y[0] = isinstance(x[0], float)": "isinstance",
    "y[0] = cuda.float32x2(x[0], x[1]).x": "cuda.float32x2",
    "y[0] = cuda.fp16.hadd(np.float16(1), np.float16(2))": "cuda.fp16",
    "y[0] = cuda.ldca(x, 0)": "cuda.ldca",
    "for i in range(10**12): pass": "a loop of over",
    "i = 0\nwhile i < 4: i -= 1": "See that it ends",
}
# What each leaves in y[0]. They are compiled and not executed, since they are about the syntax.
RIGHT = {
    "n = 2; a = cuda.local.array((n, SHAPE[1]), 'float32'); y[0] = a.size": 6,
    "y[0] = POINT.b + Mode.FAST.value + TABLE[2] + np.finfo(np.float32).eps * 2**23": 6,
    "y[0] = (lambda v: v * x[2])(4) + divmod(7, k[2])[0] + (k[1] in (1, 2))": 12,
    "match k[1]:\n case 1: y[0] = 5\n case _: y[0] = 6": 5,
    "y.fill(3); y[0] += max(x) + m.reshape(-1)[5] + x.view(np.int32)[0]": 11,
    "y[0] = max(float('-inf'), x.dtype.type(2), 1) + np.tanh(x[0])": 2,
    "cuda.atomic.add(y, x[0], 4)": 4,
    "y[0] = first_of_ints(k[3:]) + twice(2.7)": 7,
    "print('x is', x[1], k[1], x[1] > 0, m.shape); y[0] = 1": 1,
}


class Mode(enum.Enum):
    FAST = 1


NAMES = {
    **{"cuda": cuda, "float32": float32, "np": np, "math": math, "cmath": cmath, "random": random},
    **{"TILE": 4, "SHAPE": (2, 3), "LIST": [1], "TABLE": ramp(3), "Mode": Mode},
    "POINT": namedtuple("Point", "a b")(1, 2),
    "undecorated": lambda v: v,
    "twice": cuda.jit("int32(int32)", device=True)(lambda v: 2 * v),
    "first_of_ints": cuda.jit("int32(int32[:])", device=True)(lambda a: a[0]),
}


def sample(text, **verdict):
    names = dict(NAMES)
    exec("def line(x, k, m, y):\n " + text.replace("\n", "\n "), names)
    kernel = cuda.jit(names["line"])
    kernel.__name__ = text
    args = ramp(4), ramp(4, dtype="i4"), ramp(4, 4), ramp(4)
    return Sample(kernel, (1, 1), args, executed=False, **verdict)


SAMPLES = [
    *(sample(text, verdict="uncompilable", says=says) for text, says in UNCOMPILABLE.items()),
    *(sample(text, verdict="not emulated", says=says) for text, says in NOT_EMULATED.items()),
    *(sample(f"{text}\ny[1:] = y[0]", gives=n) for text, n in RIGHT.items()),
]
