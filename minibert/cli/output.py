"""Print results, for people or as JSON."""

import json
import shutil
import sys
import tempfile
from collections.abc import Iterable, Mapping
from typing import Any

from minibert.messages import printable
from minibert.training.metrics_log import plain
from minibert.workflows.tasks.describing import describe_number

_TABLES = {"per_class": "class", "per_paradigm": "paradigm"}


def say(*parts: object) -> None:
    print(*map(printable, parts), flush=True)


def print_json(content: Any) -> None:
    print(json.dumps(plain(content), allow_nan=False))


def print_json_list(entries: Iterable[Any]) -> None:
    """By way of the disk: memory stays flat, and an error half-way prints no half a document."""
    with tempfile.TemporaryFile("w+", encoding="utf-8") as spool:
        for index, entry in enumerate(entries):
            spool.write(",\n" * (index > 0) + json.dumps(plain(entry), allow_nan=False))
        spool.seek(0)
        print("[", end="")
        shutil.copyfileobj(spool, sys.stdout)
        print("]")


def print_metrics(metrics: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(metrics)
        return
    for name, value in metrics.items():
        if name not in _TABLES:
            numbers = value if isinstance(value, list) else [value]
            say(f"{name:<24}", *map(describe_number, numbers))
    for key, title in _TABLES.items():
        if rows := metrics.get(key):
            width = max(len(printable(name)) for name in [title, *rows])
            columns = {column: max(len(column), 10) for column in next(iter(rows.values()))}
            say()
            say(title.ljust(width), *(column.rjust(size) for column, size in columns.items()))
            for name, scores in rows.items():
                cells = (describe_number(scores[c]).rjust(size) for c, size in columns.items())
                say(printable(name).ljust(width), *cells)
