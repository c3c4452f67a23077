"""What the training loop needs to know about a task."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from minibert.architectures.model import Model
from minibert.arrays import Array, LossBackward
from minibert.data.items import Item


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
