"""Whole-word masking, which Google added after the paper."""

import numpy as np

from minibert.arrays import Array
from minibert.pretraining.masking import Vocabulary


def choose_words(
    ids: Array, vocabulary: Vocabulary, continues: Array, rate: float, rng: np.random.Generator
) -> Array:
    """`choose_tokens`, but a word's pieces go together: "play ##ing" is too easy with half showing.

    `continues` is (V,), and True for a piece that is the rest of a word.
    """
    candidates = np.flatnonzero(vocabulary.is_ordinary[ids])
    count = max(1, round(rate * len(candidates)))
    words = np.split(candidates, np.flatnonzero(~continues[ids[candidates[1:]]]) + 1)
    chosen: list[int] = []
    for index in rng.permutation(len(words)):
        if not chosen or len(chosen) + len(words[index]) <= count:
            chosen.extend(words[index])
    return np.array(sorted(chosen), int)
