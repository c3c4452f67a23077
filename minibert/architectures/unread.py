"""Save the time and the memory of what a caller will not read: most rows, or most states."""

from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from minibert.architectures.architecture import is_built_in
from minibert.architectures.frozen import is_frozen
from minibert.architectures.model import Model
from minibert.arrays import Array
from minibert.backends import current_backend
from minibert.model.batch import Batch
from minibert.model.bert import BertWeights
from minibert.model.encoder import Run, encoder_layer
from minibert.swapping import Operation, choosing, current_choice, wrapping

_ADAPTING = {"linear", "embedding", "minibert.project", "minibert.encoder"}  # what it wraps


def skipping_unread_rows(model: Model, batch: Batch) -> AbstractContextManager[None]:
    """A block in which to run the encoder, if its last state is for the sentence head alone."""
    choice, weights = current_choice(), model._weights
    if not _is_plain(model):
        return nullcontext()
    # Whoever replaces or watches an operation is to see all of its rows. --lora has no such wish.
    if choice.own and not (is_frozen(weights.embeddings.tokens) and choice.own.keys() <= _ADAPTING):
        return nullcontext()
    last = {x.weight for top in weights.layers[-1:] for x in (top.output, top.expand, top.contract)}
    operations = choice.own or choice.kernels
    fewer = current_backend().for_rows(operations, batch.starts, last)
    if fewer is operations or not _reads_only_first_rows(model, batch):
        return nullcontext()
    return choosing(replace(choice, own=fewer) if choice.own else replace(choice, kernels=fewer))


def _is_plain(model: Model) -> bool:
    return is_built_in(model.architecture) and isinstance(model._weights, BertWeights)


def _reads_only_first_rows(model: Model, batch: Batch) -> bool:
    """Try it, since a reader may have changed the pooler."""
    dtype = model._weights.embeddings.norm.gamma.value.dtype
    hidden = np.full((len(batch.ids), model.config.hidden_size), np.nan, dtype)
    hidden[batch.starts] = 0
    with np.errstate(invalid="ignore"):
        return bool(np.isfinite(model.architecture.sentence_head(model, hidden, batch)[0]).all())


def dropping_unread_states(model: Model, read: Collection[int]) -> AbstractContextManager[None]:
    """A block for inference, in which the other layers' states may come out empty."""
    count = model.config.layers + 1
    kept = {index % count for index in (*read, -1)}
    if current_choice().own or not _is_plain(model) or current_backend().on_device:
        return nullcontext()  # a device's own kernel runs the whole stack

    def lean(encoder: Operation, x: Array, layers: Any, run: Run, own: Any = encoder_layer) -> Any:
        def layer(_: Array, weights: Any, run: Run) -> Any:
            nonlocal x
            x, backward = own(x, weights, run)
            return x if run.depth + 1 in kept else np.empty(0, x.dtype), backward

        return encoder(x, layers, run, layer)

    return wrapping({"minibert.encoder": lean})
