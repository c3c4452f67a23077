"""Megatron-LM (Shoeybi et al., 2019, section 3): split each layer's matrices over the ranks.

Heads do not meet until the output projection, nor units until the second linear layer. So a rank
takes some heads and some units: rows of the matrix that makes them, and columns of the one that
reads them. It computes their share of a sub-layer's result, and one sum over the ranks gives each
the whole. Every rank has read the whole input, so on the way back that gradient is summed too.

Embeddings, layer norms and heads are not split. Every rank computes them alike.
"""

from collections.abc import Callable

import numpy as np

from minibert.arrays import Array, Backward
from minibert.model.encoder import LayerWeights, Run
from minibert.ops import add_and_norm, attention, feed_forward, linear
from minibert.randomness import Noise

# By the end of a tensor's name: the axis along which it is split.
_MAKING = ("self.query", "self.key", "self.value", "intermediate.dense")
_AXES = {f"{name}.{kind}": 0 for name in _MAKING for kind in ("weight", "bias")}
_AXES["output.dense.weight"] = 1


def share_of(name: str, shape: tuple[int, ...], rank: int, ranks: int) -> tuple[slice, ...] | None:
    """This rank's slice of a tensor: () if every rank has all of it, and None if it has none."""
    if not name.startswith("encoder.layer."):
        return ()
    if name.endswith("output.dense.bias"):  # the sum must hold it only once
        return None if rank else (slice(None),)
    for end, axis in _AXES.items():
        if name.endswith(end):
            own = slice(shape[axis] * rank // ranks, shape[axis] * (rank + 1) // ranks)
            return (slice(None),) * axis + (own,)
    return ()


def megatron_layer(
    x: Array, layer: LayerWeights, run: Run, rank: int, ranks: int, total: Callable[[Array], Array]
) -> tuple[Array, Backward]:
    """`encoder_layer` on this rank's slices, with two sums forward and two backward."""
    config, heads = run.config, run.config.heads // ranks
    noise = from_head(run.noise("attention", config.attention_dropout), rank * heads)
    qkv, qkv_backward = linear(x, *layer.qkv)  # (N, 3H / ranks)
    context, attention_backward = attention(qkv, run.batch.lengths, heads, noise)
    attended, output_backward = linear(context, *layer.output)  # (N, H): a share of the result
    noise = run.noise("norm1", config.dropout)
    h, norm1_backward = add_and_norm(total(attended), x, layer.norm1, noise)
    fed, feed_forward_backward = feed_forward(h, layer.expand, layer.contract, config.activation)
    y, norm2_backward = add_and_norm(total(fed), h, layer.norm2, run.noise("norm2", config.dropout))

    def backward(dy: Array) -> Array:
        dfed, dh = norm2_backward(dy)
        dattended, dx = norm1_backward(dh + total(feed_forward_backward(dfed)))
        return dx + total(qkv_backward(attention_backward(output_backward(dattended))))

    return y, backward


def from_head(noise: Noise | None, first: int) -> Noise | None:
    """The dropout of the heads from `first` on, which `attention` will number from 0.

    `fold` begins by adding the head's number, times this constant, to the key.
    """
    return noise and Noise(noise.rate, noise.keys + np.uint32(first * 0x9E3779B9 % 2**32))
