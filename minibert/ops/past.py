"""The cache of keys and values, with which a model writes.

No token looks to its right, so a new token changes nothing about the earlier ones. Their keys and
values can be kept, and each step then puts one token through the layers instead of the whole text.
"""

import numpy as np

from minibert.arrays import Array
from minibert.ops.attention import scaled_dot_product_attention
from minibert.ops.by_head import merge_heads, split_heads


class Past:
    """One layer's keys and values so far, each (B, A, S, D). The texts must be equally long."""

    def __init__(self) -> None:
        self._kept: list[Array] = []

    def extended(self, k: Array, v: Array) -> list[Array]:
        """Add the new tokens' keys and values, and return them all."""
        self._kept = [np.concatenate(x, axis=2) for x in zip(self._kept, (k, v))] or [k, v]
        return self._kept


def distances_between(q: Array, k: Array) -> Array:
    """(T, S): how far each key is to the right of each query. The queries are the last tokens."""
    places = np.arange(k.shape[2])
    return places - places[-q.shape[2] :, None]


def attention_to_past(qkv: Array, lengths: Array, heads: int, past: Past) -> Array:
    """Causal `attention` for the newest tokens. Writing needs no backward."""
    q, k, v = split_heads(qkv, lengths, heads, 3)
    k, v = past.extended(k, v)
    context, _ = scaled_dot_product_attention(q, k, v, distances_between(q, k) <= 0)
    return merge_heads(lengths, context)
