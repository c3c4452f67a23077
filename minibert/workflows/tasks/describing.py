"""Predictions and scores as a person reads them."""

from collections.abc import Mapping
from typing import Any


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
    return ", ".join(describe_number(value) for value in prediction.values())


def describe_number(value: object) -> str:
    return (
        f"{value:.4f}" if isinstance(value, float) else "undefined" if value is None else str(value)
    )
