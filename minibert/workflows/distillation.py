"""The objective of distillation: a task's own loss, and three kinds of likeness to a teacher."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from minibert.architectures.model import Model
from minibert.architectures.tensors import LAYER_MIX
from minibert.arrays import Array, LossBackward
from minibert.data.items import Item, lengths_in
from minibert.messages import MinibertError
from minibert.model.batch import Batch
from minibert.model.layer_mix import layer_mix
from minibert.ops import squared_error
from minibert.training.distillation import (
    attention_loss,
    hidden_state_loss,
    inside_of,
    matching_layers,
    soft_target_loss,
)
from minibert.training.run_folder import weights_hash
from minibert.workflows.finetune import Supervised
from minibert.workflows.tasks.built_in import BuiltInTask
from minibert.workflows.tasks.task import batch_of


@dataclass(frozen=True)
class Recipe:
    temperature: float
    label_weight: float
    soft_weight: float
    hidden_weight: float
    attention_weight: float

    def __post_init__(self) -> None:
        for flag, value in self.flags().items():
            if not 0 <= value < math.inf or (flag == "--temperature" and not value):
                wanted = "a positive number" if flag == "--temperature" else "zero or more"
                raise MinibertError(f"{flag} must be {wanted}, not {value!r}.")
        if not (self.label_weight or self.soft_weight):
            raise MinibertError(
                "The student's head would learn nothing; raise --label-weight or --soft-weight."
            )

    def flags(self) -> dict[str, float]:
        return {f"--{name.replace('_', '-')}": value for name, value in asdict(self).items()}


@dataclass
class Distillation(Supervised):
    teacher: Model
    recipe: Recipe

    def loss(
        self, model: Model, items: Sequence[Item], whole: Sequence[Item], keys: Array
    ) -> tuple[Array, LossBackward[None]]:
        recipe, batch, tokens = self.recipe, batch_of(items, keys), sum(lengths_in(*whole))
        if not (recipe.soft_weight or recipe.hidden_weight or recipe.attention_weight):
            loss, backward = super().loss(model, items, whole, keys)  # no need to ask the teacher
            return recipe.label_weight * loss, lambda dloss: backward(recipe.label_weight * dloss)
        with_attention = recipe.attention_weight > 0
        quiet = replace(batch, keys=None, inference=True)
        taught, _ = inside_of(self.teacher, quiet, with_attention)
        wanted = self._teachers_logits(taught.states, quiet)
        inside, inside_backward = inside_of(model, batch, with_attention)
        logits, head_backward = self.task.head(model, inside.states[-1], batch)

        # Each term: its weight, what it is a function of, its loss and its backward.
        terms: list[tuple[float, tuple[str, int], Array, LossBackward]] = [
            (recipe.label_weight, ("logits", 0), *self.task.loss(logits, items, whole)),
            (recipe.soft_weight, ("logits", 0), *self._soft_loss(logits, wanted, items, whole)),
        ]
        layers = matching_layers(model.config.layers, self.teacher.config.layers)
        for ours, theirs in enumerate(layers if recipe.hidden_weight else []):
            term = hidden_state_loss(model, inside.states[ours], taught.states[theirs], tokens)
            terms.append((recipe.hidden_weight / len(layers), ("state", ours), *term))
        for ours, weights in enumerate(inside.attention):
            teachers = taught.attention[layers[ours + 1] - 1]
            term = attention_loss(weights, teachers, batch.lengths, tokens)
            terms.append((recipe.attention_weight / (len(layers) - 1), ("attention", ours), *term))

        def terms_backward(dloss: float) -> None:
            d: dict[str, dict[int, Any]] = {"logits": {}, "state": {}, "attention": {}}
            for weight, (kind, index), _, term_backward in terms:
                d[kind][index] = d[kind].get(index, 0) + term_backward(weight * dloss)
            top = model.config.layers
            d["state"][top] = d["state"].get(top, 0) + head_backward(d["logits"][0])
            inside_backward(d["state"], d["attention"])

        return np.stack([weight * loss for weight, _, loss, _ in terms]).sum(), terms_backward

    def fingerprint(self) -> dict[str, Any]:
        return (
            super().fingerprint()
            | self.recipe.flags()
            | {"the teacher": weights_hash(self.teacher)}
        )

    def _teachers_logits(self, states: Sequence[Array], batch: Batch) -> Array:
        mix = self.teacher.parameters.get(LAYER_MIX)
        features = states[-1] if mix is None else layer_mix(states, mix)[0]
        return self.task.head(self.teacher, features, batch)[0]

    def _soft_loss(
        self, logits: Array, wanted: Array, items: Sequence[Item], whole: Sequence[Item]
    ) -> tuple[Array, LossBackward]:
        task = self.task
        assert isinstance(task, BuiltInTask)
        ours, theirs = task.alternatives(logits, items), task.alternatives(wanted, items)
        if ours is None or theirs is None:  # a number has no softmax to soften
            return squared_error(logits, wanted, task.count(whole))
        (scores, scores_backward), temperature = ours, self.recipe.temperature
        loss, loss_backward = soft_target_loss(scores, theirs[0], temperature, task.count(whole))
        return loss, lambda dloss: scores_backward(loss_backward(dloss))
