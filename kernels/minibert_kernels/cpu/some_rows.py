"""Leave out the rows that nothing will read.

A classifier reads one row of each sequence. After the last attention, every operation treats each
row by itself, so the other rows can affect neither the logits nor a gradient. They come out as
zeros, and the layer's own code runs as it is written.
"""

import functools
from collections.abc import Callable, Collection
from typing import Any

from minibert_kernels.backend import Kernels
from minibert_kernels.cpu import buffers
from minibert_kernels.interface import Array, Parameter, Result


def for_rows(kernels: Kernels, rows: Array, weights: Collection[Parameter]) -> Kernels:
    def spread(part: Array, count: int) -> Array:
        whole = buffers.empty((count, part.shape[1]))
        whole.fill(0)
        whole[rows] = part
        return whole

    def skipping(kernel: Callable[..., Result]) -> Callable[..., Result]:
        @functools.wraps(kernel)
        def run(x: Array, first: Any, *rest: Any, **named: Any) -> Result:
            if (first[0] if isinstance(first, tuple) else first) not in weights:
                return kernel(x, first, *rest, **named)
            if (result := kernel(x[rows], first, *rest, **named)) is NotImplemented:
                return NotImplemented
            (y, backward), count = result, len(x)
            return spread(y, count), lambda dy: spread(backward(dy[rows]), count)

        return run

    names = kernels.keys() & {"linear", "feed_forward"}
    return {**kernels} | {name: skipping(kernels[name]) for name in names}
