"""A tag for each word (section 5.3): named entities, or parts of speech.

A word may be several tokens, and is tagged at its first.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from minibert.arrays import Array, Backward, LossBackward
from minibert.model.batch import Batch
from minibert.model.config import Config
from minibert.ops import Dense, cross_entropy, dropout, linear, take_rows


def token_head(
    hidden: Array, batch: Batch, output: Dense, config: Config
) -> tuple[Array, Backward]:
    """T_i W^T: a score for each tag, at every token."""
    noise = batch.token_noise("classifier", config.classifier_dropout)
    dropped, dropout_backward = dropout(hidden, noise)
    logits, output_backward = linear(dropped, *output)  # (N, tags)
    return logits, lambda dlogits: dropout_backward(output_backward(dlogits))


def tagging_loss(logits: Array, rows: Array, tags: Array, count: int) -> tuple[Array, LossBackward]:
    """-log of the probability of each word's tag. `rows` are the words' first tokens."""
    word_logits, rows_backward = take_rows(logits, rows)  # (words, tags)
    loss, loss_backward = cross_entropy(word_logits, tags, count)
    return loss, lambda dloss: rows_backward(loss_backward(dloss))


def word_windows(firsts: Sequence[int], length: int, room: int) -> Iterator[tuple[int, slice]]:
    """Cover a sentence of `length` tokens with windows of `room`: each one's start, and its words.

    `firsts` has each word's first token. The windows overlap, so that each word is tagged once, in
    a window that has context on both sides of it.
    """
    margin, word = room // 4, 0  # the margins are context only, except at the sentence's own ends
    while word < len(firsts):
        start = max(min(firsts[word] - margin, length - room), 0)
        limit = length if start + room >= length else start + room - margin
        end = int(np.searchsorted(firsts, limit))
        yield start, slice(word, end)
        word = end
