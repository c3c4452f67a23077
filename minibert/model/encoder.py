"""The Transformer encoder (section 3; Vaswani et al., 2017, section 3.1)."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from minibert.arrays import Array, Backward
from minibert.model.batch import Batch
from minibert.model.config import Config
from minibert.ops import Dense, Noise, Norm, add_and_norm, attention, feed_forward, linear
from minibert.swapping import watchable


class LayerWeights(NamedTuple):
    qkv: Dense  # H to 3H: the query, key and value projections, side by side
    output: Dense  # H to H
    norm1: Norm
    expand: Dense  # H to F
    contract: Dense  # F to H
    norm2: Norm


class Run(NamedTuple):
    """What a layer must know besides its input and its weights."""

    batch: Batch
    config: Config
    depth: int = 0  # which layer this is, from 0

    def noise(self, site: str, rate: float) -> Noise | None:
        """The dropout mask for a named place in this layer."""
        return self.batch.token_noise(f"layer {self.depth} {site}", rate)


def self_attention(x: Array, layer: LayerWeights, run: Run) -> tuple[Array, Backward]:
    """Each token gathers from every token of its sequence: itself, and those on both sides."""
    noise = run.noise("attention", run.config.attention_dropout)
    qkv, qkv_backward = linear(x, *layer.qkv)  # (N, 3H)
    context, attention_backward = attention(qkv, run.batch.lengths, run.config.heads, noise)
    y, output_backward = linear(context, *layer.output)  # (N, H)

    def backward(dy: Array) -> Array:
        return qkv_backward(attention_backward(output_backward(dy)))

    return y, backward


def encoder_layer(x: Array, layer: LayerWeights, run: Run) -> tuple[Array, Backward]:
    """Attention, then a feed-forward network, each with a residual and then a layer norm."""
    rate, activation = run.config.dropout, run.config.activation
    attended, attention_backward = self_attention(x, layer, run)
    h, norm1_backward = add_and_norm(attended, x, layer.norm1, run.noise("norm1", rate))
    fed, feed_forward_backward = feed_forward(h, layer.expand, layer.contract, activation)
    y, norm2_backward = add_and_norm(fed, h, layer.norm2, run.noise("norm2", rate))

    def backward(dy: Array) -> Array:
        # h and x were each used twice, so each gets the sum of two gradients.
        dfed, dh = norm2_backward(dy)
        dattended, dx = norm1_backward(dh + feed_forward_backward(dfed))
        return dx + attention_backward(dattended)

    return y, backward


@watchable
def encoder(
    x: Array,
    layers: Sequence[Any],
    run: Run,
    layer_function: Callable[[Array, Any, Run], tuple[Array, Backward]] = encoder_layer,
) -> tuple[list[Array], Callable[[Mapping[int, Array]], Array]]:
    """Stack L layers, and return L + 1 hidden states: the input, then each layer's output.

    The backward takes {index: gradient} for whichever of those states the loss has used.
    BERT stacks `encoder_layer`, and another architecture passes its own `layer_function`.
    """
    states, layer_backwards = [x], []
    for depth, layer in enumerate(layers):
        y, layer_backward = layer_function(states[-1], layer, run._replace(depth=depth))
        states.append(y)
        if not run.batch.inference:
            layer_backwards.append(layer_backward)
        del layer_backward  # a backward keeps its layer's activations in memory

    def backward(dstates: Mapping[int, Array]) -> Array:
        dstates = {index % len(states): gradient for index, gradient in dstates.items()}  # -1 is L
        dx = dstates[len(layers)] if len(layers) in dstates else np.zeros_like(x)
        for depth in reversed(range(len(layers))):
            dx = layer_backwards[depth](dx)
            if depth in dstates:
                dx = dx + dstates[depth]
        return dx

    return states, backward
