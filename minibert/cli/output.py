"""Print results, for people or as JSON."""

import json
import shutil
import sys
import tempfile
from collections.abc import Iterable, Mapping
from typing import Any

from minibert.messages import printable
from minibert.training.metrics_log import plain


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
        if name != "per_class":
            say(f"{name:<24}", *map(_number, value if isinstance(value, list) else [value]))
    if classes := metrics.get("per_class"):
        width = max(5, *(len(printable(name)) for name in classes))
        columns = list(next(iter(classes.values())))
        say()
        say("class".ljust(width), *(f"{column:>10}" for column in columns))
        for name, scores in classes.items():
            say(printable(name).ljust(width), *(f"{_number(scores[c]):>10}" for c in columns))


def describe_prediction(prediction: Mapping[str, Any]) -> str:
    match prediction:
        case {"entities": entities}:
            found = (f"{e['text']} [{e['type']}, {e['start']}:{e['end']}]" for e in entities)
            return "; ".join(found) or "(no entities)"
        case {"words": words, "tags": tags}:
            return " ".join(f"{word}/{tag}" for word, tag in zip(words, tags))
        case {"answer": answer}:
            return answer or "(no answer)"
        case {"labels": labels, "probabilities": probabilities}:
            return ", ".join(f"{x} ({probabilities[x]:.1%})" for x in labels) or "(no label)"
        case {"label": label, "probabilities": probabilities}:
            return f"{prediction.get('choice', label)} ({probabilities[label]:.1%})"
    return ", ".join(_number(value) for value in prediction.values())


def _number(value: object) -> str:
    return (
        f"{value:.4f}" if isinstance(value, float) else "undefined" if value is None else str(value)
    )
