"""Transformer-XL's attention (Dai et al., 2019, section 3.3), with XLNet's term for segments.

A query asks three things of a key: what it is, how far away it is, and whether it lies in the same
segment. Each question has a bias of its own, which is what every query asks:

    score[i, j] = ((q_i + u) k_j + (q_i + v) R[i - j] + (q_i + w) S[i and j differ]) / sqrt(D)
"""

import math
from typing import NamedTuple

import numpy as np

from minibert.arrays import Array, Backward
from minibert.ops.biased_attention import biased_attention
from minibert.ops.by_head import merge_heads, noise_by_head, split_heads
from minibert.ops.matmul import matmul
from minibert.ops.rows import take_rows
from minibert.parameters import Parameter
from minibert.randomness import Noise
from minibert.swapping import watchable


class XlWeights(NamedTuple):
    u: Parameter  # (A, D), as are v and w
    v: Parameter
    w: Parameter
    distances: Parameter  # (H, A, D): makes R from sinusoids
    segments: Parameter  # (2, A, D): S


class Pairs(NamedTuple):
    """What there is to know of query i and key j. Each is (B, T, T)."""

    apart: Array  # i's position less j's
    differ: Array  # are their segments different?
    allowed: Array  # may i look at j?


@watchable
def xl_attention(
    qkv: Array,
    lengths: Array,
    heads: int,
    weights: XlWeights,
    pairs: Pairs,
    noise: Noise | None = None,
    *,
    record: list[Array] | None = None,
) -> tuple[Array, Backward]:
    """From (N, 3H) to (N, H), as `attention`."""
    q, k, v = split_heads(qkv, lengths, heads, 3)
    scale, reach, biases = 1 / math.sqrt(q.shape[-1]), int(pairs.apart.max()), weights[:3]
    what, where, whose = (scale * (q + bias.value[:, None]) for bias in biases)
    waves = sinusoids(np.arange(-reach, reach + 1), qkv.shape[1] // 3)
    r, r_backward = project(np.asarray(waves, q.dtype, like=q), weights.distances)
    near, near_backward = scores_by_kind(where, r.reshape(len(r), heads, -1), pairs.apart + reach)
    same, same_backward = scores_by_kind(whose, weights.segments.value, pairs.differ)
    allowed, noise = pairs.allowed[:, None], noise_by_head(noise, lengths, heads)
    context, context_backward = biased_attention(what, k, v, near + same, allowed, noise, record)

    def backward(dy: Array) -> Array:
        dwhat, dk, dv, dscores = context_backward(*split_heads(dy, lengths, heads, 1))
        (dwhere, dr), (dwhose, dsegments) = near_backward(dscores), same_backward(dscores)
        r_backward(dr.reshape(r.shape))
        weights.segments.grad += dsegments
        for bias, dquestion in zip(biases, (dwhat, dwhere, dwhose)):
            bias.grad += scale * dquestion.sum(axis=(0, 2))
        return merge_heads(lengths, scale * (dwhat + dwhere + dwhose), dk, dv)

    return merge_heads(lengths, context), backward


def scores_by_kind(
    q: Array, keys: Array, kinds: Array
) -> tuple[Array, Backward[tuple[Array, Array]]]:
    """q_i keys[kinds[i, j]], for (K, A, D) keys: score all K for each query, and then pick."""
    (b, a, t, d), count = q.shape, len(keys)
    every, every_backward = matmul(q.swapaxes(0, 1).reshape(a, -1, d), keys.transpose(1, 2, 0))
    rows = count * np.arange(b * t).reshape(b, t, 1) + kinds
    picked, rows_backward = take_rows(every.reshape(a, -1).T, rows.ravel())  # (B T T, A)

    def backward(dscores: Array) -> tuple[Array, Array]:
        devery = rows_backward(dscores.transpose(0, 2, 3, 1).reshape(-1, a))
        dq, dkeys = every_backward(devery.T.reshape(a, -1, count))
        return dq.reshape(a, b, t, d).swapaxes(0, 1), dkeys.transpose(2, 0, 1)

    return picked.reshape(b, t, t, a).transpose(0, 3, 1, 2), backward


@watchable
def project(x: Array, weight: Parameter) -> tuple[Array, Backward]:
    """`linear` for a weight that is stored as (H, A, D), and has no bias."""
    y, matmul_backward = matmul(x, weight.value.reshape(x.shape[1], -1))

    def backward(dy: Array) -> Array:
        dx, dweight = matmul_backward(dy)
        weight.grad += dweight.reshape(weight.shape)
        return dx

    return y, backward


def sinusoids(distances: Array, size: int) -> Array:
    """The first Transformer's vector for a position (Vaswani et al., 3.5), here for a distance."""
    angles = distances[:, None] / 10_000 ** (np.arange(0, size, 2) / size)
    return np.concatenate([np.sin(angles), np.cos(angles)], axis=1)[:, :size]
