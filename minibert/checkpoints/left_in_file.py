"""A model whose matrices stay in their file, for inference in a narrow precision.

The kernels read each matrix once, to make their own copy in 8 or 16 bits, and a batch reads a few
rows of each embedding table. So the float32 numbers need never be in memory all at once.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping
from typing import cast

import numpy as np

from minibert.arrays import Array
from minibert.parameters import Parameters, span_of
from minibert.views import buffers_of


class _Pieces:
    """Stands for the flat buffer. Each tensor is an array, or a function that maps it afresh."""

    def __init__(self, starts: list[int], tensors: list[Array | Callable[[], Array]]) -> None:
        self._starts, self._tensors = starts, tensors

    def __getitem__(self, span: slice) -> Array:
        pieces = []
        for i in range(
            bisect_right(self._starts, span.start) - 1, bisect_left(self._starts, span.stop)
        ):
            start, tensor = self._starts[i], self._tensors[i]
            flat = tensor().ravel() if callable(tensor) else tensor
            pieces.append(flat[max(span.start - start, 0) : span.stop - start])
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


def leave_in_file(parameters: Parameters, maps: Mapping[str, Callable[[], Array]]) -> None:
    """For new parameters. Those in `maps` become read-only, and the others are still to fill."""
    starts = [span_of(parameter).start for parameter in parameters.values()]
    tensors = [maps.get(name) or p.value.flatten() for name, p in parameters.items()]
    buffers_of(parameters.flat).values = cast(Array, _Pieces(starts, tensors))
