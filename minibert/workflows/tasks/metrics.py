"""Scores for predicted classes. A ratio with nothing under the line counts as 0."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any


def precision_recall_f1(right: float, predicted: float, true: float) -> dict[str, float]:
    return {
        "precision": right / predicted if predicted else 0.0,
        "recall": right / true if true else 0.0,
        "f1": 2 * right / (predicted + true) if right else 0.0,
    }


def per_class(right: Counter[str], predicted: Counter[str], true: Counter[str]) -> dict[str, Any]:
    return {
        name: precision_recall_f1(right[name], predicted[name], true[name]) | {"count": true[name]}
        for name in sorted(predicted | true)
    }


def class_scores(true: Sequence[str], predicted: Sequence[str]) -> dict[str, Any]:
    n, trues, predicteds = len(true), Counter(true), Counter(predicted)
    rights = Counter(a for a, b in zip(true, predicted, strict=True) if a == b)
    classes = per_class(rights, predicteds, trues)

    def covariance(agreements: int, a: Counter[str], b: Counter[str]) -> int:
        return n * agreements - sum(a[name] * b[name] for name in a)

    # Matthews' coefficient is the correlation of the two sides' one-hot vectors.
    spread = math.sqrt(covariance(n, trues, trues) * covariance(n, predicteds, predicteds))
    return {
        "accuracy": rights.total() / n,
        "f1": sum(scores["f1"] for scores in classes.values()) / len(classes),
        "matthews": covariance(rights.total(), trues, predicteds) / spread if spread else 0.0,
        "majority_baseline": max(trues.values()) / n,
        "per_class": classes,
    }
