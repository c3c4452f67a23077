"""A classifier and its batches, made from nothing. The weights' values do not change the time."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

import minibert
from minibert.architectures.tensors import sentence_shapes
from minibert.text.tokenizer import SPECIAL_TOKENS
from minibert.training.adamw import AdamW
from minibert.training.guard import Guard
from minibert.workflows.tasks.task import TASKS

BASE = minibert.Config()
TOY = minibert.Config(vocab_size=64, hidden_size=32, layers=1, heads=2, feed_forward_size=32)
SST2_MEAN, SST2_DEVIATION = 13.3, 9.5  # of the lengths in its training set, in tokens


def classifier(config: minibert.Config) -> minibert.Model:
    tokenizer = minibert.Tokenizer(
        [*SPECIAL_TOKENS, *(f"w{i}" for i in range(config.vocab_size - 5))]
    )
    model = minibert.Model.create(config, tokenizer, sentence_shapes(config, 2))
    model.purpose = replace(model.purpose, task="classify", labels=("0", "1"))
    return model


def batches(config: minibert.Config, count: int, size: int, length: int | None) -> dict[str, Any]:
    """Random ids and labels. Without a `length`, the lengths vary as SST-2's do."""
    rng, mean = np.random.default_rng(0), SST2_MEAN - 3
    drawn = rng.gamma((mean / SST2_DEVIATION) ** 2, SST2_DEVIATION**2 / mean, (count, size))
    lengths = np.full((count, size), length) if length else (3 + drawn).round().clip(3, 66)
    ids = [[rng.integers(5, config.vocab_size, int(n)).tolist() for n in row] for row in lengths]
    return {"ids": ids, "labels": rng.integers(2, size=(count, size)).tolist()}


def stepper(model: minibert.Model, size: int, length: int) -> Callable[[int], object]:
    """Step n of fine-tuning, for n up to 3, as the training loop takes it. Call it inside `use`."""
    data, task = batches(model.config, 4, size, length), TASKS["classify"](("0", "1"))
    guard = Guard(model.parameters, AdamW(model.parameters))
    steps = [
        [minibert.Item([minibert.Encoding([], x, [0] * len(x), [])], str(y)) for x, y in zip(*each)]
        for each in zip(data["ids"], data["labels"])
    ]

    def step(number: int) -> object:
        keys = minibert.dropout_keys(0, number, size)
        return guard.train_step(
            lambda items: task.training_loss(model, items, keys=keys), [steps[number]], 2e-5
        )

    return step
