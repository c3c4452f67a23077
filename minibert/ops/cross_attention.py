from minibert.arrays import Array, Backward
from minibert.ops.biased_attention import biased_attention
from minibert.ops.by_head import merge_heads, noise_by_head, split_heads
from minibert.ops.rows import real_tokens
from minibert.randomness import Noise


def cross_attention(
    queries: Array,
    kv: Array,
    lengths: Array,
    source_lengths: Array,
    heads: int,
    noise: Noise | None = None,
) -> tuple[Array, Backward[tuple[Array, Array]]]:
    """Each token of a target gathers from all those of its source (Vaswani et al., 3.2.3).

    `queries` has a row for each token of the targets, and `kv` a key and a value, side by side,
    for each token of the sources. As in T5, the scores are not scaled.
    """
    (q,), (k, v) = (
        split_heads(queries, lengths, heads, 1),
        split_heads(kv, source_lengths, heads, 2),
    )
    allowed = real_tokens(source_lengths)[:, None, None, :]
    noise = noise_by_head(noise, lengths, heads)
    context, context_backward = biased_attention(q, k, v, 0.0, allowed, noise)

    def backward(dy: Array) -> tuple[Array, Array]:
        dq, dk, dv, _ = context_backward(*split_heads(dy, lengths, heads, 1))
        return merge_heads(lengths, dq), merge_heads(source_lengths, dk, dv)

    return merge_heads(lengths, context), backward
