"""MT-DNN (Liu et al., 2019): one encoder under several heads, trained on all their tasks at once.

A task with little data gains from the others, since all of them add into the encoder's gradient.
The paper gives each step to one task. Here a step draws from all the examples together, which has
the same gradient on average.
"""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from minibert.architectures.model import Model
from minibert.arrays import Array, LossBackward
from minibert.data.items import Item
from minibert.training.objective import Objective
from minibert.views import also_without


def head_prefix(index: int) -> str:
    return f"heads.{index}."


def with_head(model: Model, index: int) -> Model:
    """The model as one task sees it: the same weights, with its head's under the usual names."""
    view = copy.copy(model)
    view.parameters = also_without(model.parameters, head_prefix(index))
    return view


class MultiTask:
    """Several Objectives as one. An item's target is its task's index, and that task's own item."""

    def __init__(self, objectives: Mapping[str, Objective]) -> None:
        self.names, self.objectives = list(objectives), list(objectives.values())
        self.starts = np.cumsum([0, *map(len, self.objectives)])

    def __len__(self) -> int:
        return int(self.starts[-1])

    def items(self, indices: Array, rng: np.random.Generator) -> list[Item]:
        items = []
        for task, objective in enumerate(self.objectives):
            start, stop = self.starts[task : task + 2]
            own = objective.items(indices[(start <= indices) & (indices < stop)] - start, rng)
            items += [Item(item.encodings, (task, item)) for item in own]
        return items

    def loss(
        self, model: Model, items: Sequence[Item], whole: Sequence[Item], keys: Array
    ) -> tuple[Array, LossBackward[None]]:
        """Each task's mean loss, weighted by its share of the step's examples."""
        terms = []
        for task in sorted({item.target[0] for item in items}):
            own_keys = keys[[item.target[0] == task for item in items]]
            own, all_own = _of_task(items, task), _of_task(whole, task)
            objective = self.objectives[task]
            loss, backward = objective.loss(with_head(model, task), own, all_own, own_keys)
            terms.append((len(all_own) / len(whole), loss, backward))
        return weighted_sum(terms)

    def fingerprint(self) -> dict[str, Any]:
        return {"the tasks": self.names} | {
            f"{key} of {name}": value
            for name, objective in zip(self.names, self.objectives)
            for key, value in objective.fingerprint().items()
        }


def weighted_sum(
    terms: Sequence[tuple[float, Array, LossBackward[None]]],
) -> tuple[Array, LossBackward[None]]:
    total = np.stack([share * loss for share, loss, _ in terms]).sum()

    def backward(dtotal: float) -> None:
        for share, _, loss_backward in terms:
            loss_backward(share * dtotal)

    return total, backward


def _of_task(items: Sequence[Item], task: int) -> list[Item]:
    return [item.target[1] for item in items if item.target[0] == task]
