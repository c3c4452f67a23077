"""Task 1, the masked language model (section 3.1): hide some tokens, to be guessed."""

from typing import NamedTuple

import numpy as np

from minibert.arrays import Array


class Vocabulary(NamedTuple):
    mask_id: int
    is_ordinary: Array  # (V,) False for [CLS], [SEP] and the other special tokens
    ordinary_ids: Array  # those for which it is True


def choose_tokens(
    ids: Array, vocabulary: Vocabulary, rate: float, rng: np.random.Generator
) -> Array:
    """The positions to guess: `rate` (the paper's is 15%) of the ordinary tokens, at least one."""
    candidates = np.flatnonzero(vocabulary.is_ordinary[ids])
    count = max(1, round(rate * len(candidates)))
    return np.sort(rng.permutation(candidates)[:count])


def hide_tokens(
    ids: Array,
    positions: Array,
    vocabulary: Vocabulary,
    rng: np.random.Generator,
    mixture: tuple[float, float] = (0.8, 0.1),
) -> Array:
    """What the model sees. Of the chosen tokens 80% become [MASK], 10% a random one, and 10% stay.

    Fine-tuning never shows [MASK], so the model must not learn that only a [MASK] needs thought.
    `mixture` has the first two of those shares, which appendix C.2 varies.
    """
    fate, ordinary = rng.random(len(positions)), vocabulary.ordinary_ids
    random = ordinary[rng.integers(len(ordinary), size=len(positions))]
    seen = ids.copy()
    seen[positions] = np.select(
        [fate < mixture[0], fate < sum(mixture)], [vocabulary.mask_id, random], ids[positions]
    )
    return seen
