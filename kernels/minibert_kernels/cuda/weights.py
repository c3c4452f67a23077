"""Where an encoder's weights lie in the flat buffer, so that one launch can visit them all."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from minibert_kernels.cuda.launch import Module, address, empty, suits
from minibert_kernels.cuda.sources import EXTRA
from minibert_kernels.cuda.uploads import constant
from minibert_kernels.interface import Array, Layer, Parameter, blocks


class Matrices(NamedTuple):
    """A layer's matrices, in 16 bits."""

    qkv: Array  # (3H, H + EXTRA), with its bias
    output: Array
    expand: Array
    contract: Array


class Partials(NamedTuple):
    """Where a layer's backward kernels leave the first stage of their column sums."""

    qkv: Array  # its bias
    norm1: Array  # gamma, beta and the bias before them
    expand: Array
    norm2: Array


def _tensors(layer: Layer) -> list[Parameter]:
    """Its four matrices, and then its eight vectors in the order of `Partials`."""
    qkv, output, norm1, expand, contract, norm2 = layer
    vectors = qkv[1], *norm1[:2], output[1], expand[1], *norm2[:2], contract[1]
    return [qkv[0], output[0], expand[0], contract[0], *vectors]


class Weights:
    def __init__(self, layers: Sequence[Layer], h: int) -> None:
        self._first, self.f = layers[0][0][0], len(layers[0][3][0].value)
        self._flat: Any = self._first.value.base
        self._shapes = [(3 * h, h), (h, h), (self.f, h), (h, self.f)]
        self._widths = [3 * h, h, h, h, self.f, h, h, h]
        wanted = [*self._shapes, *((width,) for width in self._widths)]
        self._places = [[*map(self._place, _tensors(layer), wanted)] for layer in layers]
        self.suit_the_kernels = self.f % 8 == 0 and min(map(min, self._places)) >= 0

    def _place(self, parameter: Parameter, shape: tuple[int, ...]) -> int:
        """-1 if it is not in the buffer, has another shape, or does not start on 16 bytes."""
        value = parameter.value
        if not (suits(self._flat, 1) and suits(value) and value.shape == shape):
            return -1
        place = (address(value) - address(self._flat)) // 4
        return place if 0 <= place < self._flat.size and address(value) % 16 == 0 else -1

    def narrowed(self, kernels: Module, element: str) -> list[Matrices]:
        """Made afresh for each forward pass, so that no change to a weight can leave them stale."""
        starts: dict[int, int] = {}  # of the copies, by the originals' places: layers may share
        table, size = [], 0
        pitches = [self._shapes[0][1] + EXTRA, *(n for _, n in self._shapes[1:])]
        for places in self._places:
            biases = places[4], -1, -1, -1
            for place, bias, (rows, n), pitch in zip(places, biases, self._shapes, pitches):
                if place not in starts:
                    table.append((size, place, bias, rows, n))
                    starts[place], size = size, size + rows * pitch
        copies, grid = empty(size, element=element), (blocks(self.f, 32), len(table))
        described = constant(tuple(table), np.int64)
        kernels.launch("narrow_weights", grid, (32, 8), copies, self._flat, described)

        def copy(place: int, shape: tuple[int, int], pitch: int) -> Array:
            return copies[starts[place] : starts[place] + shape[0] * pitch].reshape(-1, pitch)

        return [Matrices(*map(copy, places, self._shapes, pitches)) for places in self._places]

    def partials(
        self, kernels: Module, qkv_rows: int, rows: int
    ) -> tuple[list[Partials], Callable[[], None]]:
        """Room for so many partial sums of each vector, and what adds them to the gradients."""
        shapes = [*zip([qkv_rows] + 7 * [rows], self._widths)]
        edges = [0, *accumulate(m * n for m, n in shapes)]
        whole, cuts = empty(len(self._places), edges[8]), [edges[i] for i in (0, 1, 4, 5, 8)]

        def add() -> None:
            places = constant(tuple(tuple(places[4:]) for places in self._places), np.int64)
            vectors = constant(tuple((at, *shape) for at, shape in zip(edges, shapes)), np.int32)
            arguments = self._first.grad.base, whole, places, vectors, *whole.shape
            grid = blocks(max(self._widths), 32), 8
            kernels.launch("add_partials", grid, (32, min(rows, 16)), *arguments)

        parts = ([whole[i, a:b] for a, b in pairwise(cuts)] for i in range(len(whole)))
        return [Partials(*each) for each in parts], add
