import numpy as np

from minibert.arrays import Array, Backward
from minibert.ops.dropout import dropout
from minibert.ops.matmul import matmul
from minibert.ops.softmax import softmax
from minibert.randomness import Noise


def biased_attention(
    q: Array,
    k: Array,
    v: Array,
    bias: Array | float,
    mask: Array,
    noise: Noise | None = None,
    record: list[Array] | None = None,
) -> tuple[Array, Backward[tuple[Array, Array, Array, Array]]]:
    """softmax(Q K^T + bias) V. Whoever wants the usual 1 / sqrt(D) scales q first.

    q is (B, A, T, D), and k and v are (B, A, S, D). `bias` and `mask` broadcast to (B, A, T, S),
    and the backward's last result, the bias's gradient, has that whole shape.
    """
    scores, scores_backward = matmul(q, k.mT)
    weights, softmax_backward = softmax(np.where(np.asarray(mask, like=q), scores + bias, -1e30))
    dropped, dropout_backward = dropout(weights, noise)
    y, average_backward = matmul(dropped, v)
    if record is not None:
        record.append(weights)

    def backward(dy: Array) -> tuple[Array, Array, Array, Array]:
        ddropped, dv = average_backward(dy)
        dscores = softmax_backward(dropout_backward(ddropped))
        dq, dk_transposed = scores_backward(dscores)
        return dq, dk_transposed.mT, dv, dscores

    return y, backward
