"""What the five built-in tasks have beyond a user's own."""

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any

from minibert.arrays import Array, Backward
from minibert.data.examples import Example
from minibert.data.items import Item
from minibert.workflows.tasks.task import Prediction, Task


class BuiltInTask(Task):
    @abstractmethod
    def figures(
        self, examples: Sequence[Example], predictions: Sequence[Prediction]
    ) -> dict[str, Any]:
        """Figures to save with a run, by file name."""

    def first_bias(self, examples: Sequence[Example]) -> Array | None:
        """Where a new head's bias starts, if zero is far from what these examples call for."""
        return None

    def group(self, example: Example) -> Hashable:
        """Examples of one group are held out together, or not at all."""
        return same_text(example)

    def count(self, items: Sequence[Item]) -> int:
        """How many targets the items have."""
        return len(items)

    def alternatives(self, logits: Array, items: Sequence[Item]) -> tuple[Array, Backward] | None:
        """A row for each target, of the scores that its softmax runs over; None if it has none."""
        return logits, lambda dscores: dscores


def same_text(example: Example) -> Hashable:
    return example.text, example.pair, tuple(example.words), tuple(example.choices)
