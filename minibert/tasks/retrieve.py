"""A vector for each text, such that a query's lies near that of its passage.

Queries and passages go through the encoder apart (Karpukhin et al., 2020), so a collection is read
once, and a search is one product. The wrong answers come free: they are the batch's other passages.
"""

import numpy as np

from minibert.arrays import Array, Backward, LossBackward
from minibert.ops import cross_entropy, matmul

SCALE = 20  # cosines lie between -1 and 1, which is too narrow a range for a softmax to be sure


def unit_length(x: Array) -> tuple[Array, Backward]:
    """x / |x|, row by row. The dot product of two such rows is their cosine."""
    length = np.sqrt((x * x).sum(axis=1, keepdims=True) + 1e-24)
    y = x / length

    def backward(dy: Array) -> Array:
        return (dy - y * (dy * y).sum(axis=1, keepdims=True)) / length  # a push along y is lost

    return y, backward


def contrastive_loss(
    queries: Array, passages: Array, answers: Array, is_candidate: Array
) -> tuple[Array, LossBackward[tuple[Array, Array]]]:
    """Classify each of n queries among m passages, by cosine. `answers` has the right ones.

    `is_candidate` is (n, m), and False where a passage is another right answer, and so not wrong.
    """
    cosines, cosines_backward = matmul(queries, passages.T)  # (n, m)
    logits = np.where(np.asarray(is_candidate, like=cosines), SCALE * cosines, -1e4)
    loss, loss_backward = cross_entropy(logits, answers)

    def backward(dloss: float) -> tuple[Array, Array]:
        dqueries, dpassages_transposed = cosines_backward(SCALE * loss_backward(dloss))
        return dqueries, dpassages_transposed.T

    return loss, backward
