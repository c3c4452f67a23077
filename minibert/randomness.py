"""Randomness as a pure function of where it is needed.

A dropout mask is a hash of (seed, step, example, position, site, feature), never the next draw
from a stream. So every backend and every micro-batch draws the same mask, a fused kernel can
recompute it instead of storing it, and a resumed run is exact.

A "key" here is a 32-bit random seed. It has nothing to do with the keys of attention.
"""

import zlib
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from minibert.arrays import Array


def fold(keys: ArrayLike, numbers: ArrayLike | str) -> Array:
    """Derive new keys from old ones, by hashing in some numbers or a name. The two broadcast."""
    if isinstance(numbers, str):
        numbers = zlib.crc32(numbers.encode())
    # Arithmetic wraps at 2**32. The first constant is 2**32 over the golden ratio, and the rest
    # is MurmurHash3's finaliser, after which each input bit has reached every output bit.
    x = np.atleast_1d(numbers).astype(np.uint32) * 0x9E3779B9 + np.asarray(keys, np.uint32)
    x = (x ^ (x >> 16)) * 0x85EBCA6B
    x = (x ^ (x >> 13)) * 0xC2B2AE35
    return x ^ (x >> 16)


def dropout_keys(seed: int, step: int, examples: int) -> Array:
    """One key for each example of a training step."""
    return fold(fold(fold(1, seed), step), np.arange(examples))


def generator(seed: int, purpose: str, *numbers: int) -> np.random.Generator:
    """A NumPy generator that depends on its arguments alone: for shuffling, masking, weights."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), *numbers])


class Noise(NamedTuple):
    """All that decides one dropout mask: the rate, and a uint32 key for each row."""

    rate: float
    keys: Array

    def keep(self, columns: int) -> Array:
        """The mask, of shape (*keys.shape, columns): True where a value survives."""
        return fold(self.keys[..., None], np.arange(columns)) >= int(self.rate * 2**32)
