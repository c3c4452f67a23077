"""The model's input: token sequences end to end, with no padding."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from minibert.arrays import Array
from minibert.randomness import Noise, fold


@dataclass(frozen=True, eq=False)
class Batch:
    """Texts end to end. Dropout is on if it has `keys`, and `inference` saves memory."""

    ids: Array  # (N,)
    segments: Array  # (N,) 0 in sentence A, 1 in sentence B
    lengths: Array  # (B,)
    keys: Array | None = None  # (B,) random seeds, from `dropout_keys`; None turns dropout off
    inference: bool = False  # keep nothing for a backward pass

    @classmethod
    def pack(
        cls, encodings: Sequence[Any], keys: Array | None = None, *, inference: bool = False
    ) -> "Batch":
        """Lay the tokenizer's encodings end to end.

        Each has the `ids` and the `segments` of one sequence.
        """
        ids = np.concatenate([encoding.ids for encoding in encodings])
        segments = np.concatenate([encoding.segments for encoding in encodings])
        lengths = np.array([len(encoding.ids) for encoding in encodings])
        return cls(ids, segments, lengths, keys, inference)

    @cached_property
    def starts(self) -> Array:
        """(B,) the row of each sequence's first token, [CLS]."""
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def positions(self) -> Array:
        """(N,) each token's place in its own sequence."""
        return np.arange(len(self.ids)) - np.repeat(self.starts, self.lengths)

    def token_noise(self, site: str, rate: float) -> Noise | None:
        """The dropout mask for an (N, ...) array at a named place in the model."""
        if self.keys is None or rate == 0:
            return None
        # A token's seed comes from its sequence's, the site's name and the token's position.
        return Noise(rate, fold(np.repeat(fold(self.keys, site), self.lengths), self.positions))

    def sequence_noise(self, site: str, rate: float) -> Noise | None:
        """The same for a (B, ...) array."""
        if self.keys is None or rate == 0:
            return None
        return Noise(rate, fold(self.keys, site))
