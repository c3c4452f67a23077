"""The tasks' heads on a Model: each finds its weights by name, and calls the textbook's."""

from __future__ import annotations

from typing import TYPE_CHECKING

from minibert.architectures.tensors import CLASSIFIER, POOLER, SPAN, sentence_weights
from minibert.arrays import Array, Backward
from minibert.messages import MinibertError
from minibert.model.batch import Batch
from minibert.ops import dropout, linear, tanh
from minibert.ops.mean_rows import mean_rows
from minibert.tasks import classify, qa, tag

if TYPE_CHECKING:
    from minibert.architectures.model import Model


def sentence_head(model: Model, hidden: Array, batch: Batch) -> tuple[Array, Backward]:
    return classify.sentence_head(hidden, batch, sentence_weights(model), model.config)


def token_head(model: Model, hidden: Array, batch: Batch) -> tuple[Array, Backward]:
    return tag.token_head(hidden, batch, model.dense(CLASSIFIER), model.config)


def span_head(model: Model, hidden: Array, batch: Batch) -> tuple[Array, Backward]:
    return qa.span_head(hidden, model.dense(SPAN))


def mean_head(model: Model, hidden: Array, batch: Batch) -> tuple[Array, Backward]:
    """`sentence_head` from the mean, for a model in which no one token has seen all the rest."""
    noise = batch.sequence_noise("classifier", model.config.classifier_dropout)
    mean, mean_backward = mean_rows(hidden, batch.lengths)  # (B, H)
    projected, pooler_backward = linear(mean, *model.dense(POOLER))
    pooled, tanh_backward = tanh(projected)
    dropped, dropout_backward = dropout(pooled, noise)
    logits, output_backward = linear(dropped, *model.dense(CLASSIFIER))

    def backward(dlogits: Array) -> Array:
        dpooled = dropout_backward(output_backward(dlogits))
        return mean_backward(pooler_backward(tanh_backward(dpooled)))

    return logits, backward


def run_head(name: str, model: Model, hidden: Array, batch: Batch) -> tuple[Array, Backward]:
    """One of an architecture's three heads. Too many rows would mix up the batch's texts."""
    output = getattr(model.architecture, name)(model, hidden, batch)
    rows, each = (
        (len(batch.lengths), "sequence") if name == "sentence_head" else (len(hidden), "token")
    )
    is_pair = isinstance(output, tuple) and len(output) == 2
    is_pair = is_pair and (batch.inference or callable(output[1]))
    if not is_pair or getattr(output[0], "ndim", 0) != 2 or len(output[0]) != rows:
        raise MinibertError(
            f"The {name} of {model.architecture.name} must return logits with a row for each "
            f"{each}, and their backward."
        )
    return output
