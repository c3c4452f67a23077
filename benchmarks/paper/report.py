"""An experiment's outcome: results/NAME.json, figures/NAME.png, and a table to read."""

import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from minibert import plots
from minibert.data.files import write_json
from minibert.plots.style import BLUE, GREY, new_figure

HERE = Path(__file__).parent
Columns = Mapping[str, Mapping[str, Sequence[float]]]  # measure, then side, then seed


def report(name: str, title: str, columns: Columns, runs: Mapping[str, Any], **more: Any) -> None:
    more["runs"] = {side: run._asdict() for side, run in runs.items()}
    write_json(HERE / "results" / f"{name}.json", {"title": title, "columns": columns, **more})
    plots.save(figure_of(title, columns), HERE / "figures" / f"{name}.png", overwrite=True)
    print(table_of(columns))


def table_of(columns: Columns) -> str:
    """In Markdown, with means and standard deviations."""
    lines = [["", *columns], ["---"] * (len(columns) + 1)]
    lines += [[row, *(_cell(x.get(row, ())) for x in columns.values())] for row in _rows(columns)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def figure_of(title: str, columns: Columns) -> Any:
    """A panel for each measure: a dot for each seed, and a diamond for what has no seed."""
    rows = _rows(columns)
    with new_figure(2.6 + 2.5 * len(columns), 1.3 + 0.32 * len(rows)) as figure:
        panels = figure.subplots(1, len(columns), sharey=True, squeeze=False)[0]
        for axes, (measure, column) in zip(panels, columns.items()):
            for row, values in column.items():
                marker, colour = ("o", BLUE) if len(values) > 1 else ("D", GREY)
                axes.plot(values, [rows.index(row)] * len(values), marker, c=colour, alpha=0.7)
            axes.set(xlabel=measure, ylim=(len(rows) - 0.5, -0.5))
            axes.margins(x=0.1)
            axes.locator_params(axis="x", nbins=5)
            axes.grid(axis="y", color="0.9")
        panels[0].set_yticks(range(len(rows)), rows)
        figure.suptitle(title)
    return figure


def _rows(columns: Columns) -> list[str]:
    """Those with seeds first, and then the baselines."""
    seeded = {row: len(x) > 1 for column in columns.values() for row, x in column.items()}
    return sorted(seeded, key=lambda row: not seeded[row])


def _cell(values: Sequence[float]) -> str:
    if len(values) < 2:
        return "".join(f"{value:.3f}" for value in values)
    return f"{statistics.mean(values):.3f} ± {statistics.stdev(values):.3f}"
