"""Task 2, next sentence prediction (section 3.1): pairs that do, or do not, follow each other."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from minibert.arrays import Array

IS_NEXT, NOT_NEXT = 0, 1
# A run of sentences from one document: its token ids, and the place at which each sentence starts.
Passage: TypeAlias = tuple[Array, Array]


def halves(passage: Passage, rng: np.random.Generator) -> tuple[Array, Array]:
    """The paper's "sentences" A and B: cut between two real ones, or in the middle of the only."""
    ids, starts = passage
    cut = starts[rng.integers(1, len(starts))] if len(starts) > 1 else (len(ids) + 1) // 2
    return ids[:cut], ids[cut:]


def sentence_pair(
    passage: Passage, from_elsewhere: Callable[[], Passage], room: int, rng: np.random.Generator
) -> tuple[Array, Array, int]:
    """A, B and their label. Half of the time, B is from another document.

    `room` is the most tokens that A and B may have together, not counting [CLS] and [SEP]. A
    passage fits it already, so only a B from elsewhere may have to be cut.
    """
    a, b = halves(passage, rng)
    if rng.random() < 0.5:
        return a, b, IS_NEXT
    _, wrong = halves(from_elsewhere(), rng)
    return a, wrong[: room - len(a)], NOT_NEXT


def lay_out(sentences: list[Array], cls_id: int, sep_id: int) -> tuple[Array, Array]:
    """Figure 2: the ids of [CLS] A [SEP] B [SEP], and each one's segment. B may be left out."""
    ids = np.concatenate([[cls_id], *(np.append(sentence, sep_id) for sentence in sentences)])
    return ids, (np.arange(len(ids)) >= len(sentences[0]) + 2).astype(int)
