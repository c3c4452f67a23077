import math

import numpy as np

from minibert.arrays import Array, Backward
from minibert.ops.dropout import dropout
from minibert.ops.matmul import matmul
from minibert.ops.rows import pad, real_tokens, unpad
from minibert.ops.softmax import softmax
from minibert.randomness import Noise, fold
from minibert.swapping import swappable


@swappable
def scaled_dot_product_attention(
    q: Array,
    k: Array,
    v: Array,
    mask: Array,
    noise: Noise | None = None,
    record: list[Array] | None = None,
) -> tuple[Array, Backward[tuple[Array, Array, Array]]]:
    """softmax(Q K^T / sqrt(D)) V, equation 1 of Vaswani et al. (2017).

    q, k and v are (B, A, T, D). `mask` broadcasts to (B, A, T, T), and is True where a query may
    look at a key. If `record` is a list, the attention weights are appended to it.
    """
    scale = 1 / math.sqrt(q.shape[-1])
    mask = np.asarray(mask, like=q)
    scores, scores_backward = matmul(q, k.mT)  # (B, A, T, T)
    # Not -inf: a query that may look nowhere would get 0 / 0. After `* mask` it gets zeros.
    weights, softmax_backward = softmax(np.where(mask, scores * scale, -1e30))
    weights = weights * mask
    dropped, dropout_backward = dropout(weights, noise)
    y, average_backward = matmul(dropped, v)  # (B, A, T, D)
    if record is not None:
        record.append(weights)

    def backward(dy: Array) -> tuple[Array, Array, Array]:
        ddropped, dv = average_backward(dy)
        dweights = dropout_backward(ddropped) * mask
        dscores = softmax_backward(dweights) * scale
        dq, dk_transposed = scores_backward(dscores)
        return dq, dk_transposed.mT, dv

    return y, backward


@swappable
def attention(
    qkv: Array,
    lengths: Array,
    heads: int,
    noise: Noise | None = None,
    *,
    causal: bool = False,
    mask: Array | None = None,
    record: list[Array] | None = None,
) -> tuple[Array, Backward]:
    """Multi-head attention within each sequence (Vaswani et al., section 3.2.2).

    qkv is (N, 3H): each token's query, key and value side by side. The result is (N, H).
    This is the one place where tokens meet, so only here are the sequences set apart, padded to one
    length. No token sees that padding; `causal` also hides later tokens, and `mask` any others.
    """

    def split_heads(x: Array) -> Array:  # (N, H) to (B, A, T, D)
        return pad(x.reshape(len(x), heads, -1), lengths).swapaxes(1, 2)

    def merge_heads(x: Array) -> Array:  # (B, A, T, D) to (N, H)
        return unpad(x.swapaxes(1, 2), lengths).reshape(len(qkv), -1)

    allowed = real_tokens(lengths)[:, None, None, :]  # (B, 1, 1, T)
    if causal:
        allowed = allowed & np.tri(lengths.max(), dtype=bool)  # (B, 1, T, T)
    if mask is not None:
        allowed = allowed & mask
    if noise is not None:  # from a dropout seed for each token to one for each token and head
        keys = fold(noise.keys[:, None], np.arange(heads))  # (N, A)
        noise = Noise(noise.rate, pad(keys, lengths).swapaxes(1, 2))

    q, k, v = (split_heads(x) for x in np.split(qkv, 3, axis=1))
    context, context_backward = scaled_dot_product_attention(q, k, v, allowed, noise, record)
    y = merge_heads(context)

    def backward(dy: Array) -> Array:
        # Splitting and merging only move numbers, so each is the other's backward.
        dq, dk, dv = context_backward(split_heads(dy))
        return np.concatenate([merge_heads(dq), merge_heads(dk), merge_heads(dv)], axis=1)

    return y, backward
