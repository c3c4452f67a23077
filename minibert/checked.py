"""Checks of a config and of a loss's targets, so that the model's own pages need no messages."""

from collections.abc import Collection, Mapping
from dataclasses import fields
from typing import Any, TypeVar

import numpy as np

from minibert.arrays import Array
from minibert.messages import MinibertError, listed

_T = TypeVar("_T")
_COUNTS = {"layers": 0, "heads": 1, "positions": 1, "segments": 0}  # and the least of each


def look_up(what: str, name: str, table: Mapping[str, _T]) -> _T:
    if name not in table:
        raise MinibertError(f"There is no {what} {name!r}; choose one of {listed(table)}.")
    return table[name]


def make_numbers_plain(record: Any) -> None:
    """Turn a frozen dataclass's NumPy numbers into Python's, which JSON can hold."""
    for field in fields(record):
        if isinstance(value := getattr(record, field.name), np.generic):
            object.__setattr__(record, field.name, value.item())


def check_targets(logits: Array, targets: Array) -> None:
    """NumPy would count a negative target from the end, and broadcast a column of them."""
    if np.shape(targets) != logits.shape[:1]:
        raise MinibertError(
            f"{len(logits)} rows of logits need as many targets in a flat array, not an array of "
            f"shape {np.shape(targets)}."
        )
    if len(targets) and np.min(targets) < 0:
        raise MinibertError(
            f"A target is a class's index, and cannot be {np.min(targets)}; leave out the rows "
            "that have no target, with ops.take_rows."
        )


def check_config(config: Any, activations: Collection[str]) -> None:
    """A field's rule follows from its name or its default, so it holds for subclasses too."""
    make_numbers_plain(config)
    for field in fields(config):
        name, value = field.name, getattr(config, field.name)
        if name in ("activation", "pooler_activation"):
            valid = isinstance(value, str) and value in activations
            wanted = f"one of {listed(activations)}"
        elif name.endswith(("dropout", "eps")):
            valid = isinstance(value, int | float) and 0 <= value < 1
            wanted = "at least 0 and less than 1"
        elif name in _COUNTS or (name.endswith("_size") and type(field.default) is int):
            least = _COUNTS.get(name, 1)
            most = 1000 if name == "layers" else 10**7
            valid = isinstance(value, int) and least <= value <= most
            wanted = f"a whole number from {least} to {most:,}"
        elif type(field.default) in (int, float):
            valid = isinstance(value, int | float) and abs(value) < float("inf")
            wanted = "a finite int or float"
        else:
            continue
        if not valid:
            raise MinibertError(f"The model's {name} must be {wanted}, not {value!r}.")
    if config.hidden_size % config.heads and not hasattr(config, "head_size"):
        raise MinibertError(
            f"A hidden size of {config.hidden_size} cannot be split into {config.heads} heads."
        )
