"""Find the answer to a question in a passage (sections 4.2 and 4.3): SQuAD 1.1 and 2.0.

Each token gets a score for starting the answer and one for ending it. A long passage is read in
overlapping windows, and a window without the answer learns to point at [CLS].
"""

from typing import NamedTuple

import numpy as np

from minibert.arrays import Array, Backward, LossBackward
from minibert.ops import Dense, cross_entropy, linear
from minibert.ops.rows import pad, unpad

LONGEST_ANSWER, STRIDE = 30, 128  # in tokens


class Span(NamedTuple):
    first: int  # token positions in the window, both included
    last: int


def span_head(hidden: Array, output: Dense) -> tuple[Array, Backward]:
    """S.T_i and E.T_i for every token, (N, 2). The matrix's two rows are the paper's S and E."""
    return linear(hidden, *output)


def position_scores(logits: Array, lengths: Array) -> tuple[Array, Backward]:
    """From (N, 2) to (2B, T): each window's scores for the start, and then those for the end."""
    scores = pad(logits, lengths, fill=-1e30).mT  # (B, 2, T); padding must get no share

    def backward(dscores: Array) -> Array:
        return unpad(dscores.reshape(scores.shape).mT, lengths)

    return scores.reshape(2 * len(lengths), -1), backward


def span_loss(
    logits: Array, lengths: Array, spans: Array, count: int
) -> tuple[Array, LossBackward]:
    """-log of the probability of the right start, and of the right end: two targets a window."""
    scores, scores_backward = position_scores(logits, lengths)
    loss, loss_backward = cross_entropy(scores, spans.ravel(), count)  # spans is (B, 2)
    return loss, lambda dloss: scores_backward(loss_backward(dloss))


def best_span(start_scores: Array, end_scores: Array) -> tuple[float, Span]:
    """The highest S.T_i + E.T_j with i <= j, for an answer that is not too long."""
    n = len(start_scores)
    allowed = np.tri(n, k=LONGEST_ANSWER - 1, dtype=bool) & ~np.tri(n, k=-1, dtype=bool)
    scores = np.where(allowed, start_scores[:, None] + end_scores, -np.inf)
    return float(scores.max()), Span(*divmod(int(scores.argmax()), n))


def no_answer_score(logits: Array) -> float:
    """Section 4.3: S.C + E.C, which a window's best span must beat to count as an answer."""
    return float(logits[0].sum())


def window_starts(length: int, room: int) -> range:
    """Where to start windows of `room` tokens, to cover a passage of `length`."""
    stride = min(STRIDE, (room + 1) // 2)  # so that windows overlap, however short they are
    return range(0, max(length - room, 0) + stride, stride)
