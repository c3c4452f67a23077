"""ERNIE's masking (Sun et al., 2019): hide a name or a phrase whole.

In "Harry [MASK] is a series of novels", the other half of the name gives the answer away. With both
halves hidden, the model must learn what the name stands for. In Chinese every character is a token,
so there the same holds for most words.
"""

from collections.abc import Set
from typing import NamedTuple

import numpy as np

from minibert.arrays import Array
from minibert.pretraining.masking import Vocabulary
from minibert.pretraining.whole_words import choose_words


class Phrases(NamedTuple):
    ids: Set[tuple[int, ...]]
    longest: int  # in tokens


def choose_phrases(
    ids: Array,
    vocabulary: Vocabulary,
    continues: Array,
    phrases: Phrases,
    rate: float,
    rng: np.random.Generator,
) -> Array:
    """`choose_words`, where a phrase counts as one word. Each place is its own kind of token."""
    by_place = vocabulary._replace(is_ordinary=vocabulary.is_ordinary[ids])
    return choose_words(np.arange(len(ids)), by_place, bound(ids, continues, phrases), rate, rng)


def bound(ids: Array, continues: Array, phrases: Phrases) -> Array:
    """Which tokens go with the one before them. From the left, the longest phrase wins."""
    tokens, inside_word = ids.tolist(), [*continues[ids], False]
    is_bound, start = continues[ids], 0
    while start < len(tokens):
        stops = range(min(start + phrases.longest, len(tokens)), start + 1, -1)
        found = (x for x in stops if tuple(tokens[start:x]) in phrases.ids and not inside_word[x])
        stop = next(found, start + 1)
        is_bound[start + 1 : stop], start = True, stop
    return is_bound
