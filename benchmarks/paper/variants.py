"""The laptop recipe's model with one change: a token may look only to its left (section 5.1)."""

from functools import partial

import numpy as np

from minibert import Array, Backward, Batch, Model, ops
from minibert.architectures import tensors
from minibert.architectures.language_modelling import LanguageModelling
from minibert.model.encoder import Run
from minibert.model.heads import masked_lm_head
from minibert.relatives.modernbert import MODERNBERT, Layer, gated_feed_forward, modernbert


def leftward_attention(x: Array, layer: Layer, run: Run) -> tuple[Array, Backward]:
    """A local layer sees as many tokens as the masked model's does, but all on one side."""
    batch, config = run.batch, run.config
    is_global, places = run.depth % config.global_every == 0, np.arange(batch.lengths.max())
    base = config.global_base if is_global else config.local_base
    near = None if is_global else places[:, None] - places <= config.window
    noise = run.noise("attention", config.attention_dropout)
    qkv, qkv_backward = ops.linear(x, *layer.qkv)
    turned, rotary_backward = ops.rotary(qkv, batch.positions, config.heads, base)
    context, attention_backward = ops.attention(
        turned, batch.lengths, config.heads, noise, causal=True, mask=near
    )
    mixed, output_backward = ops.linear(context, *layer.output)
    y, dropout_backward = ops.dropout(mixed, run.noise("attended", config.attention_dropout))
    return y, lambda dy: qkv_backward(
        rotary_backward(attention_backward(output_backward(dropout_backward(dy))))
    )


def leftward_layer(x: Array, layer: Layer, run: Run) -> tuple[Array, Backward]:
    normed, norm1_backward = ops.layer_norm(x, *layer.norm1) if layer.norm1 else (x, lambda dy: dy)
    attended, attention_backward = leftward_attention(normed, layer, run)
    normed, norm2_backward = ops.layer_norm(h := x + attended, *layer.norm2)
    fed, feed_forward_backward = gated_feed_forward(normed, layer, run)

    def backward(dy: Array) -> Array:
        dh = dy + norm2_backward(feed_forward_backward(dy))
        return dh + norm1_backward(attention_backward(dh))

    return h + fed, backward


class NextToken(LanguageModelling):
    """The masked model's head, which here guesses each token from the state before it."""

    left_to_right = True
    head_shapes = staticmethod(tensors.masked_lm_shapes)

    @staticmethod
    def guess(model: Model, batch: Batch, rows: Array) -> tuple[Array, Backward[None]]:
        hidden, encoder_backward = model.encode(batch)
        weights = tensors.masked_lm_weights(model)
        logits, head_backward = masked_lm_head(hidden, rows - 1, weights, model.config)
        return logits, lambda dlogits: encoder_backward(head_backward(dlogits))


LEFTWARD = MODERNBERT.variant(
    "Leftward", forward=partial(modernbert, layer_function=leftward_layer), pretraining=NextToken
).register()
