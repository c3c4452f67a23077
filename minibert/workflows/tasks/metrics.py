"""Scores for predicted classes. A ratio with nothing under the line counts as 0."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from minibert.data.cells import natural_order


def precision_recall_f1(right: float, predicted: float, true: float) -> dict[str, float]:
    return {
        "precision": right / predicted if predicted else 0.0,
        "recall": right / true if true else 0.0,
        "f1": 2 * right / (predicted + true) if right else 0.0,
    }


def per_class(right: Counter[str], predicted: Counter[str], true: Counter[str]) -> dict[str, Any]:
    return {
        name: precision_recall_f1(right[name], predicted[name], true[name]) | {"count": true[name]}
        for name in sorted(predicted | true, key=natural_order)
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


def multi_label_scores(
    true: Sequence[Collection[str]], predicted: Sequence[Collection[str]]
) -> dict[str, Any]:
    """F1 is the mean over the labels that occur. A text is accurate if all its labels are right."""
    pairs = [(frozenset(a), frozenset(b)) for a, b in zip(true, predicted, strict=True)]
    rights = Counter(label for a, b in pairs for label in a & b)
    trues, predicteds = (Counter(x for labels in side for x in labels) for side in zip(*pairs))
    classes = per_class(rights, predicteds, trues)
    micro = precision_recall_f1(rights.total(), predicteds.total(), trues.total())
    return {
        "accuracy": sum(a == b for a, b in pairs) / len(pairs),
        "f1": sum(scores["f1"] for scores in classes.values()) / max(len(classes), 1),
        **{f"micro_{name}": score for name, score in micro.items()},
        "majority_baseline": max(Counter(a for a, _ in pairs).values()) / len(pairs),
        "per_class": classes,
    }
