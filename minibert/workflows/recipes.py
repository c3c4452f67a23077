"""What `pretrain` does wherever the user does not say: the paper's way, or one for a laptop.

`benchmarks/paper/recipe.py` measures what each of the laptop's choices is worth.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from minibert.architectures.architecture import Architecture, config_for
from minibert.architectures.model import Model
from minibert.architectures.tensors import TOKEN_BIAS, TOKENS
from minibert.arrays import Array
from minibert.model.config import Config


class Recipe(NamedTuple):
    architecture: str
    size: Config
    vocab_size: int
    mask_rate: float
    mixture: tuple[float, float]  # of the chosen tokens, the shares of [MASK] and of random ones
    rate: Callable[[int], float]  # a new model's peak learning rate, from its hidden size
    settings: Mapping[str, Any] = {}  # fields of Settings
    tokens: int | None = None  # to read
    # These are for its own architecture alone.
    config: Mapping[str, Any] = {}
    first_weights: Callable[[Model, Array], None] | None = None  # given the tokens' frequencies
    tuning_share: float = 1 / 8  # of `rate`: what such weights are then fine-tuned at

    def is_for(self, architecture: Architecture) -> bool:
        return issubclass(architecture.config, Architecture.named(self.architecture).config)

    def config_for(self, architecture: Architecture, size: Config) -> Config:
        """A config that is already the architecture's own stays as the user wrote it."""
        config = config_for(architecture, size)
        is_open = self.is_for(architecture) and type(size) is Config
        return replace(config, **self.config) if is_open else config


def laptop_weights(model: Model, frequencies: Array) -> None:
    """Layers that change nothing yet, and an output bias that knows how common each token is."""
    for name, parameter in model.parameters.items():
        with parameter.edit() as value:
            if name == TOKEN_BIAS:
                value[: len(frequencies)] = np.log(frequencies)
            elif name == TOKENS:
                value *= 0.1 / 0.02
            elif name.endswith(("attention.output.weight", "contract.weight")):
                value[...] = 0
            elif value.ndim == 2:  # the paper's 0.02 suits H = 768, and is too small here
                value *= 0.6 / math.sqrt(value.shape[1]) / 0.02


PAPER = Recipe(
    "bert",
    Config.of_size("tiny"),
    vocab_size=8000,
    mask_rate=0.15,
    mixture=(0.8, 0.1),
    rate=lambda h: 1e-4 * min(768 / h, 6) ** 1.3,  # the paper's for base, and 1e-3 for tiny
)
LAPTOP = Recipe(
    "modernbert",  # for its rotary positions, pre-norm and windows
    Config(layers=3, hidden_size=192, heads=3, feed_forward_size=576),
    vocab_size=4096,
    mask_rate=0.35,
    mixture=(0.9, 0.05),
    rate=lambda h: 8e-3 * min(192 / h, 1),
    settings={"optimizer": "muon", "weight_decay": 0.1, "dropout": 0.0},
    tokens=9_000_000,
    config={"window": 8, "global_every": 2, "local_base": 100.0, "global_base": 10_000.0},
    first_weights=laptop_weights,
)
RECIPES = {"paper": PAPER, "laptop": LAPTOP}
