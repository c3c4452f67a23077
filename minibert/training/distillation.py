"""DistilBERT (Sanh et al., 2019) and TinyBERT (Jiao et al., 2020): learn from a larger model.

A label says which class is right. A teacher also says how wrong each of the others is, what each
of its layers computed, and where it looked. The student is drawn towards all of these.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

import numpy as np

from minibert.architectures.inside import look_inside
from minibert.architectures.model import Model
from minibert.arrays import Array, Backward, LossBackward
from minibert.model.batch import Batch
from minibert.ops import linear, squared_error
from minibert.ops.rows import pad, unpad

PROJECTION = "distillation.projection"  # from the student's width to the teacher's; not kept


class Inside(NamedTuple):
    """What a model computed on its way to an answer."""

    states: Sequence[Array]  # L + 1 of (N, H)
    attention: Sequence[Array]  # L of (B, A, T, T), or none


def matching_layers(student: int, teacher: int) -> list[int]:
    """For each of the student's states, the teacher's that is as far up: [0, 3, 6] for 2 and 6."""
    return [-(-depth * teacher // max(student, 1)) for depth in range(student + 1)]


def soft_target_loss(
    logits: Array, teacher_logits: Array, temperature: float, count: int
) -> tuple[Array, LossBackward]:
    """KL(teacher || student), with both softened by a temperature (Hinton et al., 2015).

    Softening shrinks the gradient by the temperature's square, so the loss is scaled back by it.
    """
    teacher_logits = np.asarray(teacher_logits, logits.dtype, like=logits)
    log_p, log_q = _log_softmax(teacher_logits / temperature), _log_softmax(logits / temperature)
    p = np.exp(log_p)
    loss = temperature**2 * (p * (log_p - log_q)).sum() / count

    def backward(dloss: float) -> Array:
        # As in `cross_entropy`, with the teacher's probabilities in the place of the truth.
        return (np.exp(log_q) - p) * (temperature * dloss / count)

    return loss, backward


def hidden_state_loss(
    student: Model, state: Array, teacher_state: Array, tokens: int
) -> tuple[Array, LossBackward]:
    """The mean squared difference, after a learned projection if the widths differ."""
    count = tokens * teacher_state.shape[1]
    if state.shape == teacher_state.shape:
        return squared_error(state, teacher_state, count)
    widened, projection_backward = linear(state, *student.dense(PROJECTION))
    loss, loss_backward = squared_error(widened, teacher_state, count)
    return loss, lambda dloss: projection_backward(loss_backward(dloss))


def attention_loss(
    weights: Array, teacher_weights: Array, lengths: Array, tokens: int
) -> tuple[Array, LossBackward]:
    """The squared distance between where each token looks, averaged over the heads first.

    TinyBERT pairs the heads off, which needs as many in the student as in the teacher.
    """
    ours, theirs = (unpad(x.mean(axis=1), lengths) for x in (weights, teacher_weights))  # (N, T)
    loss, loss_backward = squared_error(ours, theirs, tokens)

    def backward(dloss: float) -> Array:
        dmean = pad(loss_backward(dloss), lengths)  # (B, T, T)
        return dmean[:, None] / weights.shape[1] + np.zeros_like(weights)  # alike for each head

    return loss, backward


def inside_of(
    model: Model, batch: Batch, with_attention: bool
) -> tuple[Inside, Callable[[Mapping[int, Array], Mapping[int, Array]], None]]:
    """`hidden_states`, with a backward that takes gradients for the attention weights too.

    Each layer's weights pass through an identity, whose backward adds the gradient from our loss to
    the one that comes down through the model.
    """
    attention: dict[int, Array] = {}
    extra: dict[int, Array] = {}

    def identity(depth: int, weights: Array) -> tuple[Array, Backward]:
        attention[depth] = weights
        return weights, lambda dweights: dweights + extra.get(depth, 0)

    taps = {f"layer.{i}.weights": partial(identity, i) for i in range(model.config.layers)}
    with look_inside(replace=taps) if with_attention else nullcontext():
        states, states_backward = model.hidden_states(batch)

    def backward(dstates: Mapping[int, Array], dattention: Mapping[int, Array]) -> None:
        extra.update(dattention)
        states_backward(dstates)

    return Inside(states, [*attention.values()]), backward


def _log_softmax(x: Array) -> Array:
    shifted = x - x.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
