"""Which tokens made a model say what it said? Two ways to share out its score among them.

Both compare the text with a blank one of the same length. `score` takes the embeddings of several
versions of the text, (n, T, H), and returns a number for each, and its backward.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from minibert.arrays import Array, Backward

Score: TypeAlias = Callable[[Array], tuple[Array, Backward]]


def integrated_gradients(score: Score, x: Array, blank: Array, steps: int, at_once: int) -> Array:
    """(x - blank) times the mean gradient on the line between them (Sundararajan et al., 2017).

    That is the fundamental theorem of calculus, one coordinate at a time, so the T results add up
    to score(x) - score(blank), as nearly as the steps allow. They are Gauss and Legendre's.
    """
    nodes, weights = np.polynomial.legendre.leggauss(steps)  # for an integral from -1 to 1
    alphas, shares, mean_gradient = (nodes + 1) / 2, weights / 2, np.zeros_like(x)
    for start in range(0, steps, at_once):
        some = slice(start, start + at_once)
        _, backward = score(blank + alphas[some, None, None] * (x - blank))
        mean_gradient += backward(shares[some]).sum(axis=0)
    return ((x - blank) * mean_gradient).sum(axis=1)


def occlusion(score: Score, x: Array, blank: Array, at_once: int) -> Array:
    """How far the score falls when one token alone is blank (Zeiler and Fergus, 2014).

    It needs no gradient. But where two tokens say the same, it credits neither.
    """
    (whole,), falls = score(x[None])[0], []
    is_blank = np.eye(len(x), dtype=bool)[:, :, None]  # version i lacks token i
    for start in range(0, len(x), at_once):
        falls.append(whole - score(np.where(is_blank[start : start + at_once], blank, x))[0])
    return np.concatenate(falls) * (x != blank).any(axis=1)
