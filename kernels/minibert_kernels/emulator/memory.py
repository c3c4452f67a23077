"""One allocation, which any number of arrays may be views of."""

from typing import Any

import numpy as np

from minibert_kernels.interface import Array


class Memory:
    def __init__(self, space: str, data: Array, written: bytearray | None = None) -> None:
        self.space = space  # "global", "shared", "local" or "constant"
        self.data, self.start = data, data.ctypes.data
        self.written = written  # 1 for each byte that has a value; None if they all have
        self.histories: dict[int, Any] = {}  # the watcher's, by address
        self.dynamic_arrays = 0  # how many lie in it, if it is dynamic shared memory

    def written_in(self, view: Array) -> Array:
        """The marks of that view's bytes, to read or to set."""
        if self.written is None or not view.size:
            return np.ones((*view.shape, view.itemsize), np.uint8)
        shape, strides = (*view.shape, view.itemsize), (*view.strides, 1)
        return np.ndarray(shape, np.uint8, self.written, view.ctypes.data - self.start, strides)
