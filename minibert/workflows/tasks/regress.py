"""Around `minibert/tasks/regress.py`: numbers as people write them, predictions and scores."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from minibert import plots
from minibert.arrays import Array, LossBackward
from minibert.data.columns import Columns
from minibert.data.examples import Example, table_examples, with_numeric_labels
from minibert.data.items import Item
from minibert.data.tables import open_table
from minibert.messages import log
from minibert.tasks.regress import regression_loss
from minibert.workflows.tasks.built_in import BuiltInTask
from minibert.workflows.tasks.task import Prediction


class Regress(BuiltInTask):
    name = "regress"

    @classmethod
    def read(cls, path: Path, columns: Columns, labelled: bool) -> Iterable[Example]:
        if not labelled:
            return super().read(path, columns, labelled)
        table = open_table(path)
        examples = list(table_examples(table, columns, ["text", "label"], ["pair"]))
        return with_numeric_labels(examples, table.semicolons)

    def check(self, examples: Sequence[Example]) -> list[Example]:
        return with_numeric_labels(examples)

    def loss(
        self, logits: Array, items: Sequence[Item], whole: Sequence[Item]
    ) -> tuple[Array, LossBackward]:
        return regression_loss(logits, np.array([item.target for item in items]), len(whole))

    def alternatives(self, logits: Array, items: Sequence[Item]) -> None:
        return None

    def decode(self, example: Example, items: Sequence[Item], logits: list[Array]) -> Prediction:
        return {"score": logits[0].item()}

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
