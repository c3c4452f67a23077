"""A number for a sentence or a pair (section 4.1): the similarity scores of STS-B."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from minibert import plots
from minibert.arrays import Array, LossBackward
from minibert.io.columns import Columns
from minibert.io.examples import Example, table_examples, with_numeric_labels
from minibert.io.tables import open_table
from minibert.messages import log
from minibert.ops import squared_error
from minibert.tasks.task import Prediction, Task
from minibert.training.objective import Item


class Regress(Task):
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
        targets = np.array([[item.target] for item in items])  # (B, 1)
        return squared_error(logits, targets, len(whole))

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

    def _figures(
        self, examples: Sequence[Example], predictions: Sequence[Prediction]
    ) -> dict[str, Any]:
        true, predicted = [e.label for e in examples], [p["score"] for p in predictions]
        return {"scatter.png": plots.scatter(true, predicted)}
