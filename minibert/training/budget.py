"""Estimate a training step's memory before taking it."""

import math
from collections.abc import Callable, Mapping, Sequence

from minibert.architectures.model import Model
from minibert.architectures.tensors import LAYER_MIX
from minibert.arrays import Shape
from minibert.backends import current_backend, current_rounding
from minibert.data.items import Item
from minibert.memory import memory_limit, require_memory

_COPIES = 4  # the weights, their gradients, and Adam's two averages


def require_room_for_weights(shapes: Mapping[str, Shape]) -> None:
    size = sum(map(math.prod, shapes.values()))
    require_memory(4 * _COPIES * size, f"Training {size:,} parameters", "choose a smaller model")


def require_room_to_train(
    model: Model, items: Sequence[Item], accumulate: int, rate_of: Callable[[str], float]
) -> None:
    """On the host, it counts only what the backward is sure to keep, and lets a close run try."""
    config, weights = model.config, model.parameters.flat.value
    lengths = [len(encoding.ids) for item in items for encoding in item.encodings]
    numbers = sum(lengths) * (8 * config.hidden_size + 2 * config.feed_forward_size)
    if current_backend().keeps_attention_weights:
        numbers += 2 * len(lengths) * config.heads * max(lengths) ** 2
    activations, fixed = config.layers * numbers * weights.itemsize, _COPIES * weights.nbytes
    if current_backend().on_device:
        activations, fixed = _on_a_device(model, sum(lengths), activations, fixed)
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


def _on_a_device(model: Model, tokens: int, kept: int, fixed: int) -> tuple[int, int]:
    """A device cannot swap, so there the peak counts: one more layer's worth, and the logits."""
    config = model.config
    if current_rounding() in ("float16", "bfloat16"):  # half, but for the float32 hidden states
        kept, fixed = kept * 6 // 10, fixed + model.parameters.flat.value.nbytes // 2
    peak = kept + kept // max(config.layers, 1)
    if model.purpose.task in (None, "pretrain"):
        scored = tokens * (0.15 if model.architecture.pretraining.masked else 1)
        peak += int(scored * config.vocab_size * 8)  # and as many gradients
    return peak, fixed
