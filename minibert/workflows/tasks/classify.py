"""Around `minibert/tasks/classify.py`: labels as people spell them, predictions and scores."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from minibert import plots
from minibert.arrays import Array, LossBackward
from minibert.data.examples import Example
from minibert.data.items import Item
from minibert.messages import MinibertError, listed, log, quoted
from minibert.ops import softmax
from minibert.tasks.classify import classification_loss
from minibert.workflows.tasks.built_in import BuiltInTask
from minibert.workflows.tasks.metrics import class_scores
from minibert.workflows.tasks.task import Prediction


class Classify(BuiltInTask):
    name = "classify"

    @classmethod
    def for_examples(cls, examples: Sequence[Example]) -> Self:
        spellings: dict[str, str] = {}
        for label, _ in Counter(_spelled(example) for example in examples).most_common():
            if (usual := spellings.setdefault(_key(label), label)) != label:
                log.warning(f"Counting the label {quoted(label)} as {quoted(usual)}.")
        labels = sorted(spellings.values(), key=lambda x: (x.isdecimal() and len(x), x.casefold()))
        if len(labels) < 2:
            raise MinibertError(f"Every example has the label {listed(labels)}; two are needed.")
        if len(labels) > max(20, len(examples) / 2):
            raise MinibertError(
                f"{len(examples):,} examples have {len(labels):,} labels ({listed(labels, 3)}); "
                "check --label-column, or use `regress` for scores."
            )
        return cls(labels)

    def check(self, examples: Sequence[Example]) -> list[Example]:
        known = {_key(label): label for label in self.labels}
        found = {_spelled(example) for example in examples}
        # A data set often has 0 and 1 where a model has NEGATIVE and POSITIVE.
        numbered = {str(index): label for index, label in enumerate(self.labels)}
        if found <= numbered.keys() and not any(map(str.isdecimal, known)):
            log.info(f"Reading the labels 0, 1, ... as {listed(self.labels)}.")
            known = numbered
        for example in examples:
            if _key(_spelled(example)) not in known:
                raise MinibertError(
                    f"{example.where} has the unknown label {quoted(example.label)}; the model's "
                    f"labels are {listed(self.labels)}."
                )
        return [replace(e, label=known[_key(_spelled(e))]) for e in examples]

    def loss(
        self, logits: Array, items: Sequence[Item], whole: Sequence[Item]
    ) -> tuple[Array, LossBackward]:
        targets = np.array([self.labels.index(item.target) for item in items])
        return classification_loss(logits, targets, len(whole))

    def decode(self, example: Example, items: Sequence[Item], logits: list[Array]) -> Prediction:
        probabilities, _ = softmax(logits[0][0])
        return {
            "label": self.labels[probabilities.argmax()],
            "probabilities": dict(zip(self.labels, probabilities.tolist())),
        }

    def score(
        self, examples: Sequence[Example], predictions: Sequence[Prediction]
    ) -> dict[str, Any]:
        scores = class_scores([e.label for e in examples], [p["label"] for p in predictions])
        if len(self.labels) == 2:  # as in GLUE: the F1 of the second class, not the mean of both
            scores["f1"] = scores["per_class"].get(self.labels[1], {"f1": 0.0})["f1"]
        return scores

    def figures(
        self, examples: Sequence[Example], predictions: Sequence[Prediction]
    ) -> dict[str, Any]:
        true, predicted = [e.label for e in examples], [p["label"] for p in predictions]
        return {"confusion.png": plots.confusion_matrix(true, predicted)}


def _key(label: str) -> str:
    """What two spellings of one label share: "Good." and "good" are the same."""
    return unicodedata.normalize("NFKC", label).casefold().removesuffix(".")


def _spelled(example: Example) -> str:
    if isinstance(example.label, list | dict):
        raise MinibertError(f"{example.where} has several labels, where `classify` takes one.")
    label = " ".join(str(example.label).split())
    return re.sub(r"^'?(-?\d+)([.,]0+)?$", r"\1", label)  # a spreadsheet may save 1 as 1.0
