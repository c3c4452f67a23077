"""What the training loop needs to know about a task."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from minibert.arrays import Array, LossBackward
from minibert.model.bert import Model
from minibert.text.tokenizer import Encoding


@dataclass(frozen=True, slots=True)
class Item:
    """What a batch is made of: a sequence (or one for each choice), and what to learn from it."""

    encodings: Sequence[Encoding]
    target: Any = None


class Objective(Protocol):
    def __len__(self) -> int:
        """How many items make an epoch."""

    def items(self, indices: Array, rng: np.random.Generator) -> list[Item]:
        """The items of one step."""

    def loss(
        self, model: Model, items: Sequence[Item], whole: Sequence[Item], keys: Array
    ) -> tuple[Array, LossBackward[None]]:
        """These items' share of the loss of the `whole` step. `keys` has a dropout key for each."""

    def fingerprint(self) -> dict[str, Any]:
        """What must be the same for a run to resume, by name."""
