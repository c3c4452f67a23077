"""The long experiments' stored results, which `benchmarks/paper` writes into experiments.json."""

import json
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from minibert.book.display import table
from minibert.messages import MinibertError, listed
from minibert.plots.style import BLUE, GREY, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

STORED = Path(__file__).with_name("experiments.json")
Columns = Mapping[str, Mapping[str, Sequence[float]]]  # measure, then side, then seed


def experiment(results: str | Columns, *measures: str) -> "Figure":
    """Print an experiment's table and draw it: a stored one by name, or {measure: {side: values}}.

    If measures are named, only those are shown.
    """
    if isinstance(results, str):
        stored = json.loads(STORED.read_text(encoding="utf-8"))
        if results not in stored:
            raise MinibertError(f"There is no experiment {results!r}; there are {listed(stored)}.")
        print(f"Stored results. To remake them: python benchmarks/paper/{results}.py")
    every: Columns = stored[results] if isinstance(results, str) else results
    if unknown := set(measures) - set(every):
        raise MinibertError(f"There is no measure {min(unknown)!r}; there are {listed(every)}.")
    columns = {measure: every[measure] for measure in measures or every}
    table(rows_of(columns))
    return figure_of(columns)


def rows_of(columns: Columns) -> list[dict[str, str]]:
    """A row for each side, with means and standard deviations."""
    return [
        {"": side} | {measure: _cell(column.get(side, ())) for measure, column in columns.items()}
        for side in _sides(columns)
    ]


def figure_of(columns: Columns) -> "Figure":
    """A panel for each measure: a dot for each seed, and a diamond for a single value."""
    sides = _sides(columns)
    with new_figure(max(2.2 + 2.1 * len(columns), 6), 1 + 0.32 * len(sides)) as figure:
        panels = figure.subplots(1, len(columns), sharey=True, squeeze=False)[0]
        for axes, (measure, column) in zip(panels, columns.items()):
            for side, values in column.items():
                marker, colour = ("o", BLUE) if len(values) > 1 else ("D", GREY)
                axes.plot(values, [sides.index(side)] * len(values), marker, c=colour, alpha=0.7)
            axes.set(xlabel=measure, ylim=(len(sides) - 0.5, -0.5))
            axes.margins(x=0.1)
            axes.locator_params(axis="x", nbins=4)
            axes.grid(axis="y", color="0.9")
        panels[0].set_yticks(range(len(sides)), sides)
    return figure


def _sides(columns: Columns) -> list[str]:
    """Those with seeds first, and then the baselines."""
    seeded = {side: len(x) > 1 for column in columns.values() for side, x in column.items()}
    return sorted(seeded, key=lambda side: not seeded[side])


def _cell(values: Sequence[float]) -> str:
    if len(values) < 2:
        return "".join(f"{value:.3f}" for value in values)
    return f"{statistics.mean(values):.3f} ± {statistics.stdev(values):.3f}"
