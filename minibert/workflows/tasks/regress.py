"""Around `minibert/tasks/regress.py`: numbers as people write them, predictions and scores."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from minibert import plots
from minibert.arrays import Array, LossBackward
from minibert.checkpoints.label_scale import LABEL_SCALE
from minibert.data.columns import Columns, Roles
from minibert.data.examples import Example, table_examples, with_numeric_labels
from minibert.data.items import Item
from minibert.data.names import name_key
from minibert.data.tables import open_table
from minibert.messages import log
from minibert.tasks.regress import regression_loss
from minibert.text.tokenizer import Tokenizer
from minibert.workflows.tasks.built_in import BuiltInTask
from minibert.workflows.tasks.task import Prediction


class Regress(BuiltInTask):
    name = "regress"

    @classmethod
    def read(cls, path: Path, columns: Columns, labelled: bool) -> Iterable[Example]:
        if not labelled:
            return super().read(path, columns, labelled)
        table = open_table(path, columns)
        examples = list(table_examples(table, columns, Roles(["text", "label"], ["pair"])))
        if examples and name_key(examples[-1].text) in ("total", "sum", "mean", "average"):
            log.warning(
                f"{examples[-1].where} counts as an example; if it sums them up, remove it."
            )
        return with_numeric_labels(examples, table.semicolons)

    @classmethod
    def for_examples(cls, examples: Sequence[Example]) -> Self:
        """A head starts near 0 and takes small steps: it would never get to a rent of 1,200."""
        labels = [example.label for example in with_numeric_labels(examples)]
        mean, deviation = statistics.mean(labels), statistics.pstdev(labels)
        if max(map(abs, labels)) <= 10 and not 0 < deviation < 0.01:
            return cls()
        return cls(options={LABEL_SCALE: 2.0 ** math.floor(math.log2(deviation or abs(mean)))})

    def first_bias(self, examples: Sequence[Example]) -> Array | None:
        if LABEL_SCALE not in self.options:
            return None
        return np.mean([example.label for example in examples]) / self.options[LABEL_SCALE]

    def check(self, examples: Sequence[Example]) -> list[Example]:
        return with_numeric_labels(examples)

    def prepare(self, example: Example, tokenizer: Tokenizer, max_length: int) -> list[Item]:
        if LABEL_SCALE in self.options and isinstance(example.label, float):
            example = replace(example, label=example.label / self.options[LABEL_SCALE])
        return super().prepare(example, tokenizer, max_length)

    def loss(
        self, logits: Array, items: Sequence[Item], whole: Sequence[Item]
    ) -> tuple[Array, LossBackward]:
        return regression_loss(logits, np.array([item.target for item in items]), len(whole))

    def alternatives(self, logits: Array, items: Sequence[Item]) -> None:
        return None

    def decode(self, example: Example, items: Sequence[Item], logits: list[Array]) -> Prediction:
        return {"score": self.options.get(LABEL_SCALE, 1) * logits[0].item()}

    def score(
        self, examples: Sequence[Example], predictions: Sequence[Prediction]
    ) -> dict[str, Any]:
        from scipy.stats import pearsonr, spearmanr

        true = np.array([example.label for example in examples])
        predicted = np.array([prediction["score"] for prediction in predictions])
        varied = np.ptp(true) > 0 and np.ptp(predicted) > 0
        if not varied:
            log.warning("The labels or the predictions are all equal, so they have no correlation.")
        return {
            "pearson": float(pearsonr(true, predicted)[0]) if varied else None,
            "spearman": float(spearmanr(true, predicted)[0]) if varied else None,
            "mse": float(np.mean((true - predicted) ** 2)),
            "mse_baseline": float(true.var()),  # of always answering the mean
        }

    def figures(
        self, examples: Sequence[Example], predictions: Sequence[Prediction]
    ) -> dict[str, Any]:
        true, predicted = [e.label for e in examples], [p["score"] for p in predictions]
        return {"scatter.png": plots.scatter(true, predicted)}
