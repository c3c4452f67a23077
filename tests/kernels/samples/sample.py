"""A kernel as a student might write it, its launch, and the verdict that it deserves."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from minibert_kernels.gpu import cuda, emulating

FULL = 0xFFFFFFFF


@dataclass
class Sample:
    kernel: Any
    shape: tuple
    args: tuple
    verdict: str = "right"  # or "uncompilable", "not emulated" or a kind of fault
    gives: Any = None  # in its last argument, if it is right
    says: str = ""  # if it is not
    executed: bool = True  # False where it needs what the PTX executor lacks

    def __str__(self):
        return self.kernel.__name__

    def fresh_args(self):
        return [arg.copy() if isinstance(arg, np.ndarray) else arg for arg in self.args]

    def emulated(self):
        args = self.fresh_args()
        with emulating():
            self.kernel[self.shape](*args)
        return args


def collector(samples):
    """A decorator that makes a function a kernel, and adds it to that list."""

    def sample(shape, *args, **verdict):
        def add(function):
            samples.append(Sample(cuda.jit(function), shape, args, **verdict))
            return samples[-1].kernel

        return add

    return sample


def ramp(*shape, dtype="f4"):
    return np.arange(math.prod(shape)).astype(dtype).reshape(shape)


def blank(*shape, dtype="f4"):
    return np.zeros(shape, dtype)
