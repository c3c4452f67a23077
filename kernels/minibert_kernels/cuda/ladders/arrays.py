"""The host's side of a rung. Its arrays may be NumPy's or CuPy's."""

from typing import Any, TypeAlias

import numpy as np

from minibert_kernels.interface import Array

OnDevice: TypeAlias = Any  # an array, as a kernel sees it


def output(like: Array, *shape: int) -> Array:
    """Full of NaN, so that an element that no thread writes will show."""
    return np.full_like(like, np.nan, np.float32, order="C", shape=shape)


def read_only(x: Array) -> Array:
    """An input need not be copied back from a GPU, nor watched for races on the emulator."""
    if isinstance(x, np.ndarray):
        x = x.view()
        x.flags.writeable = False
    return x
