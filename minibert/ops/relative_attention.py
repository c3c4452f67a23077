"""Positions as a learned number for each head and distance, which is added to attention's scores.

This is T5's way (Raffel et al., 2020, section 2.1), and MPNet's. It knows only how far apart two
tokens are, and so works at lengths that it has never seen.
"""

from typing import NamedTuple

import numpy as np

from minibert.arrays import Array, Backward
from minibert.ops.biased_attention import biased_attention
from minibert.ops.by_head import merge_heads, noise_by_head, split_heads
from minibert.ops.embedding import embedding
from minibert.ops.past import Past, distances_between
from minibert.ops.rows import real_tokens
from minibert.parameters import Parameter
from minibert.randomness import Noise
from minibert.swapping import watchable


class Distances(NamedTuple):
    table: Parameter  # (buckets, A)
    farthest: int = 128  # from here on, all distances share the last bucket
    causal: bool = False  # if so, no key is to the right, and every bucket is for the left


def bucket_of(distances: Array, buckets: int, farthest: int, causal: bool) -> Array:
    """Near distances have a bucket each, and far ones share buckets that grow geometrically."""
    each_way = buckets if causal else buckets // 2
    exact, apart = each_way // 2, abs(distances)
    growth = np.log2(np.maximum(apart, exact) / exact) / np.log2(farthest / exact)  # from 0 to 1
    shared = np.minimum(exact + (growth * (each_way - exact)).astype(int), each_way - 1)
    return np.where(apart < exact, apart, shared) + (0 if causal else each_way * (distances > 0))


@watchable
def relative_attention(
    qkv: Array,
    lengths: Array,
    heads: int,
    distances: Distances,
    noise: Noise | None = None,
    *,
    scale: float = 1,
    past: Past | None = None,
    record: list[Array] | None = None,
) -> tuple[Array, Backward]:
    """`attention`, with softmax(scale Q K^T + the number for each pair's distance)."""
    table, farthest, causal = distances
    q, k, v = split_heads(qkv, lengths, heads, 3)
    k, v = past.extended(k, v) if past else (k, v)
    apart = distances_between(q, k)  # (T, S)
    buckets = bucket_of(apart, table.shape[0], farthest, causal)
    numbers, lookup_backward = embedding(buckets.ravel(), table)  # (T S, A)
    bias = numbers.T.reshape(heads, *apart.shape)
    # Padding comes last, so a token that looks only to its left never sees any.
    allowed = apart <= 0 if causal else real_tokens(lengths)[:, None, None, :]
    noise = noise_by_head(noise, lengths, heads)
    context, context_backward = biased_attention(q * scale, k, v, bias, allowed, noise, record)

    def backward(dy: Array) -> Array:
        dq, dk, dv, dbias = context_backward(*split_heads(dy, lengths, heads, 1))
        lookup_backward(dbias.sum(axis=0).reshape(heads, -1).T)  # every sequence had the same
        return merge_heads(lengths, dq * scale, dk, dv)

    return merge_heads(lengths, context), backward
