"""Estimate a training step's memory before taking it."""

import math
from collections.abc import Callable, Mapping, Sequence

from minibert.architectures.model import Model
from minibert.architectures.tensors import LAYER_MIX
from minibert.arrays import Shape
from minibert.backends import current_backend
from minibert.data.items import Item
from minibert.memory import memory_limit, require_memory

_COPIES = 4  # the weights, their gradients, and Adam's two averages


def require_room_for_weights(shapes: Mapping[str, Shape]) -> None:
    size = sum(map(math.prod, shapes.values()))
    require_memory(4 * _COPIES * size, f"Training {size:,} parameters", "choose a smaller model")


def require_room_to_train(
    model: Model, items: Sequence[Item], accumulate: int, rate_of: Callable[[str], float]
) -> None:
    """Counts only what the backward pass is sure to keep, so a run that could fit is let try."""
    config, weights = model.config, model.parameters.flat.value
    lengths = [len(encoding.ids) for item in items for encoding in item.encodings]
    numbers = sum(lengths) * (8 * config.hidden_size + 2 * config.feed_forward_size)
    if current_backend().keeps_attention_weights:
        numbers += 2 * len(lengths) * config.heads * max(lengths) ** 2
    activations, fixed = config.layers * numbers * weights.itemsize, _COPIES * weights.nbytes
    if LAYER_MIX in model.parameters:  # a frozen encoder keeps each layer's output and no more
        activations = (config.layers + 1) * sum(lengths) * config.hidden_size * weights.itemsize
    if not current_backend().on_device:  # averages that are never written are given no memory
        fixed -= 2 * sum(p.value.nbytes for n, p in model.parameters.items() if not rate_of(n))
    limit = current_backend().memory() or memory_limit()
    require_memory(fixed, f"Training {model}", "choose a smaller model", limit)
    enough = math.ceil(2 * activations / max(limit - fixed, 1))
    require_memory(
        fixed + activations // accumulate,
        "A training step",
        f"--accumulate {min(enough, len(items))} takes the same step in smaller parts",
        limit,
    )
