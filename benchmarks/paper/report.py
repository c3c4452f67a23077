"""An experiment's outcome: results/NAME.json, figures/NAME.png, the book's copy and a table."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from minibert import plots
from minibert.book.experiments import STORED, Columns, figure_of, rows_of
from minibert.data.files import write_json

HERE = Path(__file__).parent


def report(name: str, title: str, columns: Columns, runs: Mapping[str, Any], **more: Any) -> None:
    more["runs"] = {side: run._asdict() for side, run in runs.items()}
    write_json(HERE / "results" / f"{name}.json", {"title": title, "columns": columns, **more})
    write_json(STORED, json.loads(STORED.read_text(encoding="utf-8")) | {name: columns})
    figure = figure_of(columns)
    figure.suptitle(title)
    plots.save(figure, HERE / "figures" / f"{name}.png", overwrite=True)
    lines = [["", *columns], ["---"] * (len(columns) + 1), *map(dict.values, rows_of(columns))]
    print(*(f"| {' | '.join(line)} |" for line in lines), sep="\n")
