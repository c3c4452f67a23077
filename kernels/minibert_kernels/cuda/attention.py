"""The launches of source/attention.cu, and the two operations that are made of them."""

import numpy as np

from minibert_kernels.cuda.casts import narrow, widen
from minibert_kernels.cuda.launch import aligned, empty, module, suits
from minibert_kernels.cuda.precisions import Precision
from minibert_kernels.cuda.sources import HEAD_SIZES, attention_constants
from minibert_kernels.cuda.uploads import constant, upload, upload_keys
from minibert_kernels.interface import Array, Noise, Result, blocks, dropout_constants

EVERYWHERE = 1 << 28  # a reach beyond any sequence


class Sequences:
    """All that attention needs of a batch, which is the same in every layer."""

    def __init__(
        self,
        lengths: Array,
        heads: int,
        head_size: int,
        element: str,
        sight: tuple[int, int] = (EVERYWHERE, EVERYWHERE),
    ) -> None:
        self.heads, self.element, self._sight, self._root = heads, element, sight, head_size**-0.5
        self.n, longest = int(lengths.sum()), int(lengths.max())
        self.width = min(size for size in HEAD_SIZES if size >= head_size)
        self.on_device = upload(np.cumsum(lengths) - lengths), upload(lengths)
        self._words = 2 * blocks(longest, 64)  # of dropout's bits, for each query
        constants = attention_constants(self.width, element)
        self._kernels, warps = module("attention.cu", element, **constants), constants["WARPS"]
        self._threads = 32 * warps
        self._forward_grid = len(lengths), heads, blocks(longest, warps * constants["FORWARD_ROWS"])
        self._grid = len(lengths), heads, blocks(longest, warps * 16)
        self.partial_rows = 2 * self._grid[0] * self._grid[2]  # of the backward's column sums

    def masks(self, keys: Array, rate: float) -> Array:
        """Dropout's bits for each layer, from (layers, N) keys."""
        keep = empty(len(keys), self.heads, self.n, self._words).view(np.uint32)
        grid = blocks(self.n * self._words, 256), self.heads, len(keys)
        arguments = keep, keys, dropout_constants((rate, keys))[0], self._words, self.n
        module("dropout.cu").launch("attention_mask", grid, 256, *arguments)
        return keep

    def attend(self, qkv: Array, keep: Array | None, rate: float, wide: bool = False) -> Result:
        """On `element`s, in heads of `width`; but a `wide` result is float32.

        The backward can also sum dqkv's columns.
        """
        words, scale, launch = self._words, 1 / (1 - rate), self._kernels.launch
        if keep is None:
            keep, words, scale = constant((2**32 - 1,) * (32 * blocks(words, 32)), np.uint32), 0, 1
        shared = qkv, *self.on_device, keep, self.n, words, *self._sight, self._root, scale
        y = empty(self.n, self.heads * self.width, element="float32" if wide else self.element)
        outputs, log_sums = (None, y) if wide else (y, None), empty(self.heads, self.n)
        launch("attention", self._forward_grid, self._threads, *outputs, log_sums, *shared)

        def backward(dy: Array, sums: Array | None = None) -> Array:
            dqkv, deltas = empty(*qkv.shape, element=self.element), empty(self.heads, self.n)
            first = self._grid, self._threads, dqkv, sums, deltas, dy
            launch("attention_dq", *first, *outputs, log_sums, *shared)
            launch("attention_dkv", *first, log_sums, *shared)
            return dqkv

        return y, backward


def attention(
    precision: Precision,
    qkv: Array,
    lengths: Array,
    heads: int,
    noise: Noise = None,
    *,
    causal: bool = False,
    mask: Array | None = None,
    record: list[Array] | None = None,
) -> Result:
    if mask is not None or record is not None:
        return NotImplemented
    sight = EVERYWHERE, 0 if causal else EVERYWHERE
    return _in_float32(precision.element, qkv, lengths, heads, noise, sight)


def local_attention(
    precision: Precision, qkv: Array, lengths: Array, heads: int, reach: int, noise: Noise = None
) -> Result:
    if reach < 0:
        return NotImplemented
    reach = min(reach, EVERYWHERE)
    return _in_float32(precision.element, qkv, lengths, heads, noise, (reach, reach))


def _in_float32(
    element: str, qkv: Array, lengths: Array, heads: int, noise: Noise, sight: tuple[int, int]
) -> Result:
    """Attention between float32 arrays, with heads of any size up to the kernels' largest."""
    n, d = int(lengths.sum()), qkv.shape[-1] // (3 * heads)
    if not suits(qkv, 2) or d > max(HEAD_SIZES):
        return NotImplemented
    sequences = Sequences(lengths, heads, d, element, sight)
    width = sequences.width

    def packed(x: Array, count: int) -> Array:
        x, is_ready = aligned(x, (n, count * d)), (element, width) == ("float32", d)
        return x if is_ready else narrow(x.reshape(n, count, d), element, width)

    def unpacked(x: Array, element: str) -> Array:
        is_ready = (element, width) == ("float32", d)
        return x if is_ready else widen(x.reshape(n, -1, width), element, d).reshape(n, -1)

    keep, rate = None, noise[0] if noise else 0.0
    if noise:
        keep = sequences.masks(upload_keys(np.broadcast_to(noise[1], n)).reshape(1, n), rate)
    y, backward = sequences.attend(packed(qkv, 3 * heads), keep, rate, wide=element != "float32")
    return unpacked(y, "float32"), lambda dy: unpacked(backward(packed(dy, heads)), element)
