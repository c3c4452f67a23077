"""The figures that a training run saves."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from minibert.data.cells import natural_order
from minibert.plots.style import BLUE, GREY, ORANGE, new_figure, short

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_CLASSES = 30


def training_curves(
    history: Sequence[Mapping[str, float]], *, baseline: float | None = None
) -> "Figure":
    """The loss, the learning rate and the gradient's norm, from a run's history.

    With `--eval-every`, the history also has held-out scores, and the first of them is drawn.
    """
    score = next((name for entry in history for name in entry if name.startswith("eval_")), None)
    left = ["loss", "held out"] if score else ["loss"]
    with new_figure(12 if score else 9, 3.6) as figure:
        widths = [3] * len(left) + [2]
        axes = figure.subplot_mosaic([[*left, "lr"], [*left, "norm"]], width_ratios=widths)
        draw_loss(axes["loss"], history, baseline)
        if score:
            points = [(entry["step"], entry[score]) for entry in history if score in entry]
            axes["held out"].plot(*zip(*points), "o-", color=ORANGE, markersize=3)
            axes["held out"].set(title="Held out", xlabel="step", ylabel=short(score[5:]))
        steps = [entry["step"] for entry in history]
        axes["lr"].plot(steps, [entry["lr"] for entry in history])
        axes["lr"].set(title="Learning rate")
        axes["norm"].plot(
            steps, [entry.get("grad_norm", np.nan) for entry in history], linewidth=0.6
        )
        axes["norm"].set(title="Gradient norm, before clipping", xlabel="step")
    return figure


def draw_loss(axes: Any, history: Sequence[Mapping[str, float]], baseline: float | None) -> None:
    steps, losses = ([entry[name] for entry in history] for name in ("step", "loss"))
    span = max(len(losses) // 40, 1)
    marker = "." if len(losses) < 20 else ""
    axes.plot(steps, losses, color=BLUE, alpha=0.25 if span > 1 else 1, marker=marker, lw=0.8)
    if span > 1:
        smooth = [np.convolve(x, np.ones(span) / span, "valid") for x in (steps, losses)]
        axes.plot(*smooth, color=BLUE, label=f"mean of {span} steps")
    if baseline is not None:
        axes.axhline(baseline, color=GREY, linestyle="--", label="unigram baseline")
    if span > 1 or baseline is not None:
        axes.legend(loc="upper right")
    axes.set(title="Training loss", xlabel="step", ylabel="loss")


def confusion_matrix(
    true: Sequence[str], predicted: Sequence[str], *, square: bool = True
) -> "Figure":
    """Counts, shaded by their share of the row. Of many classes, the commonest are shown."""
    counts = Counter(zip(true, predicted, strict=True))
    sides = [[*true, *predicted]] * 2 if square else [true, predicted]
    commonest = (dict(Counter(side).most_common(_MOST_CLASSES)) for side in sides)
    rows, columns = (sorted(names, key=natural_order) for names in commonest)
    matrix = np.array([[counts[row, column] for column in columns] for row in rows])
    shares = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)
    with new_figure(3.5 + 0.45 * len(columns), 2.5 + 0.35 * len(rows)) as figure:
        axes = figure.subplots()
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        for (i, j), count in np.ndenumerate(matrix):
            colour = "white" if shares[i, j] > 0.6 else "black"
            label = str(count) if count or len(rows) < 6 else ""
            axes.text(j, i, label, ha="center", va="center", color=colour, fontsize=8)
        names = [short(name) for name in columns]
        slant: Any = {"rotation": 40, "ha": "right"} if len("".join(names)) > 24 else {}
        axes.set_xticks(range(len(columns)), names, **slant)
        axes.set_yticks(range(len(rows)), [short(name) for name in rows])
        some = f", {_MOST_CLASSES} commonest classes" if len({*sides[0]}) > len(rows) else ""
        axes.set(title=f"Held-out results{some}", xlabel="predicted", ylabel="true")
    return figure


def label_scores(per_class: Mapping[str, Mapping[str, float]]) -> "Figure":
    """Each label's F1, precision and recall, where a text may have several. The commonest first."""
    names = sorted(per_class, key=lambda name: -per_class[name]["count"])[:_MOST_CLASSES]
    f1, precision, recall = (
        [per_class[name][score] for name in names] for score in ("f1", "precision", "recall")
    )
    rows = range(len(names))
    with new_figure(6.5, 1.8 + 0.24 * len(names)) as figure:
        axes = figure.subplots()
        axes.barh(rows, f1, color=BLUE, alpha=0.35, label="F1")
        axes.plot(precision, rows, "o", color=BLUE, ms=5, clip_on=False, label="precision")
        axes.plot(recall, rows, "^", color=ORANGE, ms=5, clip_on=False, label="recall")
        axes.set_yticks(rows, [f"{short(name)} ({per_class[name]['count']:,})" for name in names])
        some = f", {_MOST_CLASSES} commonest labels" if len(per_class) > len(names) else ""
        axes.set(title=f"Held-out results{some}", xlim=(0, 1), ylim=(len(names) - 0.4, -0.6))
        axes.set(xlabel="score", ylabel="label (texts that have it)")
        figure.legend(loc="outside lower center", ncols=3)
    return figure


def scatter(true: Sequence[float], predicted: Sequence[float]) -> "Figure":
    """Predicted against true scores."""
    with new_figure(4.6, 4.2) as figure:
        axes = figure.subplots()
        axes.scatter(true, predicted, s=10, alpha=0.4 if len(true) > 200 else 0.9, linewidths=0)
        ends = [min(true), max(true)]
        axes.plot(ends, ends, color=GREY, linestyle="--", label="perfect")
        axes.legend(loc="upper left")
        axes.set(title="Held-out results", xlabel="true", ylabel="predicted")
    return figure
