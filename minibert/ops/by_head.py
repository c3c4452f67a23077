"""The steps with which `attention` begins and ends, for the other kinds of attention."""

import numpy as np

from minibert.arrays import Array
from minibert.ops.rows import pad, unpad
from minibert.randomness import Noise, fold


def split_heads(x: Array, lengths: Array, heads: int, parts: int) -> list[Array]:
    """From (N, parts A D) to that many arrays of (B, A, T, D). Its backward is `merge_heads`."""
    padded = pad(x.reshape(len(x), parts, heads, -1), lengths)
    return [padded[:, :, part].swapaxes(1, 2) for part in range(parts)]


def merge_heads(lengths: Array, *parts: Array) -> Array:
    """From arrays of (B, A, T, D) to one of (N, parts A D). Its backward is `split_heads`."""
    rows = [unpad(x.swapaxes(1, 2), lengths).reshape(lengths.sum(), -1) for x in parts]
    return np.concatenate(rows, axis=1)


def noise_by_head(noise: Noise | None, lengths: Array, heads: int) -> Noise | None:
    """From a dropout seed for each token to one for each token and head."""
    if noise is None:
        return None
    keys = fold(noise.keys[:, None], np.arange(heads))  # (N, A)
    return Noise(noise.rate, pad(keys, lengths).swapaxes(1, 2))
