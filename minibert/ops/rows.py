"""Moving rows about. A batch is its tokens end to end, (N, ...), and each sequence's length."""

import numpy as np

from minibert.arrays import Array, Backward
from minibert.swapping import swappable


@swappable
def take_rows(x: Array, rows: Array) -> tuple[Array, Backward]:
    """Select some tokens' vectors: each sequence's [CLS], say, or the masked positions."""
    y = x[rows]

    def backward(dy: Array) -> Array:
        dx = np.zeros_like(x)
        np.add.at(dx, rows, dy)
        return dx

    return y, backward


def real_tokens(lengths: Array) -> Array:
    """(B, T): True where a slot holds a token, False where it is padding."""
    return np.arange(lengths.max()) < lengths[:, None]


def pad(x: Array, lengths: Array, fill: float = 0) -> Array:
    """(N, ...) to (B, T, ...). Its backward is `unpad`."""
    padded = np.full_like(x, fill, shape=(len(lengths), int(lengths.max()), *x.shape[1:]))
    padded[real_tokens(lengths).nonzero()] = x
    return padded


def unpad(padded: Array, lengths: Array) -> Array:
    """(B, T, ...) to (N, ...). Its backward is `pad`."""
    return padded[real_tokens(lengths).nonzero()]
