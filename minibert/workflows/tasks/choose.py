"""Around `minibert/tasks/choose.py`: choices and their labels, predictions and scores."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from minibert import plots
from minibert.arrays import Array, Backward, LossBackward
from minibert.data.columns import Columns, Roles
from minibert.data.examples import Example
from minibert.data.items import Item
from minibert.data.texts import read_examples
from minibert.messages import MinibertError, quoted
from minibert.ops import softmax
from minibert.tasks.choose import choice_loss, choice_scores
from minibert.text.tokenizer import Tokenizer
from minibert.workflows.tasks.built_in import BuiltInTask
from minibert.workflows.tasks.metrics import class_scores
from minibert.workflows.tasks.task import Prediction


class Choose(BuiltInTask):
    name = "choose"

    @classmethod
    def read(cls, path: Path, columns: Columns, labelled: bool) -> Iterable[Example]:
        needed = ["text", "choices", "label"] if labelled else ["text", "choices"]
        return map(_as_swag_has_it, read_examples(path, columns, Roles(needed)))

    def check(self, examples: Sequence[Example]) -> list[Example]:
        return [replace(e, label=right) for e, right in zip(examples, _right_choices(examples))]

    def prepare(self, example: Example, tokenizer: Tokenizer, max_length: int) -> list[Item]:
        if isinstance(example.choices, str) or len(example.choices) < 2:
            raise MinibertError(f"{example.where} needs two or more choices to choose from.")
        pairs = [tokenizer.encode(example.text, str(c), max_length) for c in example.choices]
        return [Item(pairs, example.label)]

    def loss(
        self, logits: Array, items: Sequence[Item], whole: Sequence[Item]
    ) -> tuple[Array, LossBackward]:
        right = np.array([item.target for item in items])
        return choice_loss(logits, _choices(items), right, len(whole))

    def alternatives(self, logits: Array, items: Sequence[Item]) -> tuple[Array, Backward]:
        return choice_scores(logits, _choices(items))

    def decode(self, example: Example, items: Sequence[Item], logits: list[Array]) -> Prediction:
        probabilities, _ = softmax(logits[0][:, 0])
        best = int(probabilities.argmax())
        choice = example.choices[best]
        return {"label": best, "choice": choice, "probabilities": probabilities.tolist()}

    def score(
        self, examples: Sequence[Example], predictions: Sequence[Prediction]
    ) -> dict[str, Any]:
        scores = class_scores(*_as_classes(examples, predictions))
        return {name: scores[name] for name in ("accuracy", "majority_baseline")}

    def figures(
        self, examples: Sequence[Example], predictions: Sequence[Prediction]
    ) -> dict[str, Any]:
        return {"confusion.png": plots.confusion_matrix(*_as_classes(examples, predictions))}


def _choices(items: Sequence[Item]) -> Array:
    return np.array([len(item.encodings) for item in items])


def _as_classes(
    examples: Sequence[Example], predictions: Sequence[Prediction]
) -> tuple[list[str], list[str]]:
    return [str(e.label) for e in examples], [str(p["label"]) for p in predictions]


def _as_swag_has_it(example: Example) -> Example:
    """In SWAG, sent1 is sentence A, and sent2 is the start that all the endings share."""
    if not {"sent1", "sent2"} <= example.row.keys():
        return example
    choices = [f"{example.row['sent2']} {ending}" for ending in example.choices]
    return replace(example, text=example.row["sent1"], choices=choices)


def _right_choices(examples: Sequence[Example]) -> list[int]:
    """The labels are indices from 0, letters from A, or the choices themselves, all alike."""
    fits: dict[str, list[int]] = {"index": [], "letter": [], "text": []}
    for example in examples:
        label, indices = str(example.label).removesuffix(".0"), range(len(example.choices))
        names = {
            "index": [str(i) for i in indices],
            "letter": [chr(ord("A") + i) for i in indices],
            "text": [str(choice) for choice in example.choices],
        }
        if label not in names["text"] and label.upper() in names["letter"]:
            label = label.upper()
        alike = [text for text in names["text"] if text.casefold() == label.casefold()]
        if len(alike) == 1 and not any(label in names[kind] for kind in fits):
            label = alike[0]
        fits = {kind: found for kind, found in fits.items() if label in names[kind]}
        if not fits:
            raise MinibertError(
                f"{example.where} has the unknown label {quoted(label)}; on every row alike, give "
                f"the right choice's number from 0 to {len(indices) - 1}, its letter, or its text."
            )
        for kind, found in fits.items():
            found.append(names[kind].index(label))
    first, *others = fits.values()
    if any(other != first for other in others):
        raise MinibertError(
            f"{examples[0].where}: each label could be a choice's {' or its '.join(fits)}; use "
            "letters for choices that are numbers, and numbers for those that are letters."
        )
    return first
