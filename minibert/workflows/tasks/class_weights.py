"""--class-weights balanced: each class counts as much in the loss, however rare it is."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from minibert.arrays import Array, LossBackward
from minibert.data.examples import Example
from minibert.messages import MinibertError, log
from minibert.ops.weighted_cross_entropy import weighted_cross_entropy
from minibert.workflows.tasks.task import Task

CLASS_WEIGHTS = "class_weights"  # the task's option, by label


def balance(task: Task, examples: Sequence[Example]) -> None:
    """As in scikit-learn, a class's weight is the mean size of a class over its own."""
    counts = Counter(x for e in examples for x in (e.label if task.name == "tag" else [e.label]))
    mean = counts.total() / len(counts)
    task.options[CLASS_WEIGHTS] = weights = {label: mean / n for label, n in counts.items()}
    log.info(
        f"The classes' weights run from {min(weights.values()):.3g} to {max(weights.values()):.3g}."
    )


def require_classes(task: Task, kind: object) -> None:
    if kind != "balanced":
        raise MinibertError(f"--class-weights must be balanced, not {kind!r}.")
    if task.name not in ("classify", "tag") or task.options.get("multi_label"):
        raise MinibertError(
            "--class-weights is for tag, and for classify with one label a text; leave it out."
        )


def weighted_loss(
    task: Task, logits: Array, labels: Sequence[str], every: Sequence[str]
) -> tuple[Array, LossBackward]:
    """`every` has the labels of the whole step."""
    weight = task.options[CLASS_WEIGHTS]
    own, whole = (np.array([weight.get(label, 1.0) for label in some]) for some in (labels, every))
    targets = np.array([task.labels.index(label) for label in labels])
    return weighted_cross_entropy(logits, targets, own, whole.sum())
