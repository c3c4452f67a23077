"""BERT's layer around another kind of attention, for the relatives that change only that."""

from collections.abc import Callable
from typing import Any, TypeAlias

from minibert.arrays import Array, Backward
from minibert.model.encoder import Run
from minibert.ops import add_and_norm, feed_forward

Sublayer: TypeAlias = Callable[[Array, Any, Run], tuple[Array, Backward]]


def layer_with(attend: Sublayer, x: Array, layer: Any, run: Run) -> tuple[Array, Backward]:
    """`encoder_layer`, with `attend` in the place of `self_attention`."""
    rate, activation = run.config.dropout, run.config.activation
    attended, attention_backward = attend(x, layer, run)
    h, norm1_backward = add_and_norm(attended, x, layer.norm1, run.noise("norm1", rate))
    fed, feed_forward_backward = feed_forward(h, layer.expand, layer.contract, activation)
    y, norm2_backward = add_and_norm(fed, h, layer.norm2, run.noise("norm2", rate))

    def backward(dy: Array) -> Array:
        dfed, dh = norm2_backward(dy)
        dattended, dx = norm1_backward(dh + feed_forward_backward(dfed))
        return dx + attention_backward(dattended)

    return y, backward
