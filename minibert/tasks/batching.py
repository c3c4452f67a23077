"""Run a model over any number of inputs, in batches of bounded size."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from minibert.arrays import Array
from minibert.backends import to_host
from minibert.messages import MinibertError, log
from minibert.training.objective import Item

_T = TypeVar("_T")
_TOKENS = 2048  # in a batch: enough to keep the products efficient
_SLOTS = 8192  # with padding, which the reference's attention adds


def batches(entries: Iterable[_T], lengths_of: Callable[[_T], list[int]]) -> Iterator[list[_T]]:
    """Group entries in their order, by the lengths of their sequences."""
    batch: list[_T] = []
    lengths: list[int] = []
    for entry in entries:
        lengths += lengths_of(entry)
        if batch and (sum(lengths) > _TOKENS or len(lengths) * max(lengths, default=0) > _SLOTS):
            yield batch
            batch, lengths = [], lengths_of(entry)
        batch.append(entry)
    if batch:
        yield batch


def lengths_in(*items: Item) -> list[int]:
    return [len(encoding.ids) for item in items for encoding in item.encodings]


def finite(outputs: Array) -> Array:
    """The outputs, on the host."""
    outputs = to_host(outputs)
    if not np.isfinite(outputs).all():
        raise MinibertError("The model's output is not finite: its weights are damaged.")
    return outputs


class CutCounter:
    """Nothing is truncated silently."""

    def __init__(self, max_length: int) -> None:
        self.max_length, self.seen, self.cut = max_length, 0, 0

    def count(self, items: Sequence[Item]) -> None:
        self.seen += 1
        self.cut += any(encoding.cut for item in items for encoding in item.encodings)

    def report(self, what: str) -> None:
        if self.cut:
            log.warning(
                f"{self.cut:,} of {self.seen:,} {what} were too long, and were cut to fit "
                f"{self.max_length} tokens (--max-length)."
            )
