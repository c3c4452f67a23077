"""Around `minibert/tasks/classify.py`: one label for a text or several, predictions and scores."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from minibert import plots
from minibert.arrays import Array, Backward, LossBackward
from minibert.checkpoints.purpose import MULTI_LABEL
from minibert.data.cells import natural_order
from minibert.data.columns import Columns, Roles
from minibert.data.examples import Example
from minibert.data.items import Item
from minibert.data.texts import read_examples
from minibert.messages import MinibertError, listed, log, quoted
from minibert.ops import softmax
from minibert.plots.results import label_scores
from minibert.tasks.classify import classification_loss, multi_label_loss, yes_or_no
from minibert.workflows.tasks import labels as spelling
from minibert.workflows.tasks.built_in import BuiltInTask
from minibert.workflows.tasks.class_weights import CLASS_WEIGHTS, weighted_loss
from minibert.workflows.tasks.metrics import class_scores, multi_label_scores
from minibert.workflows.tasks.task import Prediction


class Classify(BuiltInTask):
    name = "classify"

    @property
    def multi_label(self) -> bool:
        return bool(self.options.get(MULTI_LABEL))

    @classmethod
    def read(cls, path: Path, columns: Columns, labelled: bool) -> Iterable[Example]:
        if not labelled:
            return super().read(path, columns, labelled)
        wanted = Roles(["text", "label"], ["pair"], several_labels=True)
        return map(spelling.with_list, read_examples(path, columns, wanted))

    @classmethod
    def for_examples(cls, examples: Sequence[Example]) -> Self:
        rows = spelling.split_if_joined(spelling.labels_of(examples))
        most, several = max(map(len, rows)), any(len(row) != 1 for row in rows)
        found = [label for row in rows for label in row]
        mark = None if several else spelling.no_gold_mark(Counter(found), bool(examples[0].pair))
        labels = spelling.head_order(spelling.usual_spellings(x for x in found if x != mark))
        if not labels:
            raise MinibertError("No example has a label; label some, or see --label-column.")
        if len(labels) < 2 and not several:
            raise MinibertError(f"Every example has the label {listed(labels)}; two are needed.")
        if len(labels) > max(20, len(found) / 2):
            raise MinibertError(
                f"{len(examples):,} examples have {len(labels):,} labels ({listed(labels, 3)}); "
                "check --label-column, or use `regress` for scores."
            )
        spelling.warn_of_missing(examples, rows)
        if several and most == 1:
            log.warning(
                f"{rows.count([]):,} examples have no label, which is taken to mean that none "
                "applies; if they are just not labelled yet, remove them."
            )
        if several:
            log.info(f"A text may have any number of the {len(labels):,} labels.")
        return cls(labels, {MULTI_LABEL: True} if several else {})

    def check(self, examples: Sequence[Example]) -> list[Example]:
        known = {spelling.label_key(label): label for label in self.labels}
        pairs = self._with_gold_labels(list(zip(examples, spelling.labels_of(examples))))
        if self.multi_label:
            pairs = [(e, [x for label in row for x in _parts(label, known)]) for e, row in pairs]
        # A data set often has 0 and 1 where a model has NEGATIVE and POSITIVE.
        numbered = {str(index): label for index, label in enumerate(self.labels)}
        found = {label for _, row in pairs for label in row}
        if found and found <= numbered.keys() and not any(map(str.isdecimal, known)):
            log.info(f"Reading the labels 0, 1, ... as {listed(self.labels)}.")
            known = numbered
        checked = []
        for example, row in pairs:
            if unknown := [label for label in row if spelling.label_key(label) not in known]:
                raise MinibertError(
                    f"{example.where} has the unknown label {quoted(unknown[0])}; the model's "
                    f"labels are {listed(self.labels)}."
                )
            labels = sorted({known[spelling.label_key(label)] for label in row})
            if len(labels) != 1 and not self.multi_label:
                raise MinibertError(
                    f"{example.where} has {len(labels)} labels, where this model gives each text "
                    "one; keep one, or train on data in which some texts have several."
                )
            checked.append(replace(example, label=labels if self.multi_label else labels[0]))
        return checked

    def _with_gold_labels(
        self, pairs: list[tuple[Example, list[str]]]
    ) -> list[tuple[Example, list[str]]]:
        marks = [[mark] for mark in spelling.NO_GOLD if mark not in self.labels]
        without = [(example, row[0]) for example, row in pairs if row in marks]
        if not without or len(without) > max(1, len(pairs) / 5) or len(without) == len(pairs):
            return pairs  # so many are more likely a class, which the model lacks
        log.warning(
            f"Leaving out {len(without):,} example(s) with {without[0][1]} for a label, the mark "
            f"for none, such as {without[0][0].where}; if it is a class, give it another name."
        )
        return [(example, row) for example, row in pairs if row not in marks]

    def loss(
        self, logits: Array, items: Sequence[Item], whole: Sequence[Item]
    ) -> tuple[Array, LossBackward]:
        if self.multi_label:
            applies = np.array([[label in item.target for label in self.labels] for item in items])
            return multi_label_loss(logits, applies, self.count(whole))
        if CLASS_WEIGHTS in self.options:
            return weighted_loss(self, logits, *([x.target for x in xs] for xs in (items, whole)))
        targets = np.array([self.labels.index(item.target) for item in items])
        return classification_loss(logits, targets, self.count(whole))

    def first_bias(self, examples: Sequence[Example]) -> Array | None:
        """Each label's share, or the encoder would spend itself on learning that most are rare."""
        if not self.multi_label:
            return None
        counts = Counter(label for example in examples for label in example.label)
        having = np.array([counts[label] for label in self.labels])
        return np.log((having + 1) / (len(examples) - having + 1))

    def count(self, items: Sequence[Item]) -> int:
        return len(items) * (len(self.labels) if self.multi_label else 1)

    def alternatives(self, logits: Array, items: Sequence[Item]) -> tuple[Array, Backward] | None:
        return yes_or_no(logits) if self.multi_label else super().alternatives(logits, items)

    def decode(self, example: Example, items: Sequence[Item], logits: list[Array]) -> Prediction:
        order, names = _shown(self.labels)
        if self.multi_label:
            each = softmax(yes_or_no(logits[0])[0])[0][order, 0].tolist()
            likely = [name for name, p in zip(names, each) if p > 0.5]
            return {"labels": likely, "probabilities": dict(zip(names, each))}
        probabilities, _ = softmax(logits[0][0])
        return {
            "label": self.labels[probabilities.argmax()],
            "probabilities": dict(zip(names, probabilities[order].tolist())),
        }

    def score(
        self, examples: Sequence[Example], predictions: Sequence[Prediction]
    ) -> dict[str, Any]:
        true = [example.label for example in examples]
        if self.multi_label:
            return multi_label_scores(true, [p["labels"] for p in predictions])
        scores = class_scores(true, [p["label"] for p in predictions])
        if len(self.labels) == 2:  # as in GLUE: the F1 of the second class, not the mean of both
            scores["f1"] = scores["per_class"].get(self.labels[1], {"f1": 0.0})["f1"]
        return scores

    def figures(
        self, examples: Sequence[Example], predictions: Sequence[Prediction]
    ) -> dict[str, Any]:
        if self.multi_label:
            return {"labels.png": label_scores(self.score(examples, predictions)["per_class"])}
        true, predicted = [e.label for e in examples], [p["label"] for p in predictions]
        return {"confusion.png": plots.confusion_matrix(true, predicted)}


def _parts(label: str, known: dict[str, str]) -> list[str]:
    whole = spelling.label_key(label) in known
    return [label] if whole else [*filter(None, spelling.SEPARATORS.split(label))]


@lru_cache(maxsize=8)
def _shown(labels: tuple[str, ...]) -> tuple[Array, list[str]]:
    """The outputs in the order in which to show them. An order that someone chose is kept."""
    order = list(range(len(labels)))
    if list(labels) == spelling.head_order(labels):
        order.sort(key=lambda index: natural_order(labels[index]))
    return np.array(order), [labels[index] for index in order]
