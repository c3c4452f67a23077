"""Tokenized examples, and grouping any number of them into batches of bounded size."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from minibert.backends import current_backend
from minibert.messages import log
from minibert.text.tokenizer import Encoding

_T = TypeVar("_T")
_PADDING = 4  # times a batch's tokens may be padded out, as the reference's attention does
_MOST_UNKNOWN = 0.25  # of the tokens, before a warning


@dataclass(frozen=True, slots=True)
class Item:
    """What a batch is made of: a sequence (or one for each choice), and what to learn from it."""

    encodings: Sequence[Encoding]
    target: Any = None


def batches(
    entries: Iterable[_T], lengths_of: Callable[[_T], list[int]], most: int | None = None
) -> Iterator[list[_T]]:
    """Group entries in their order, by the lengths of their sequences: `most` tokens at most."""
    batch: list[_T] = []
    lengths: list[int] = []
    most = most or current_backend().batch_tokens
    for entry in entries:
        lengths += lengths_of(entry)
        if batch and (
            sum(lengths) > most or len(lengths) * max(lengths, default=0) > _PADDING * most
        ):
            yield batch
            batch, lengths = [], lengths_of(entry)
        batch.append(entry)
    if batch:
        yield batch


def lengths_in(*items: Item) -> list[int]:
    return [len(encoding.ids) for item in items for encoding in item.encodings]


class CutCounter:
    """Nothing is truncated silently, and no text is silently lost to [UNK]."""

    def __init__(self, max_length: int) -> None:
        self.max_length, self.seen, self.cut = max_length, 0, 0
        self.tokens, self.unknown = 0, 0

    def count(self, items: Sequence[Item]) -> None:
        self.seen += 1
        self.cut += any(encoding.cut for item in items for encoding in item.encodings)
        for encoding in (encoding for item in items for encoding in item.encodings):
            self.tokens += len(encoding.ids) - encoding.offsets.count((0, 0))
            self.unknown += encoding.tokens.count("[UNK]") + encoding.tokens.count("<unk>")

    def report(self, what: str) -> None:
        if self.cut:
            log.warning(
                f"{self.cut:,} of {self.seen:,} {what} were too long, and were cut to fit "
                f"{self.max_length} tokens (--max-length)."
            )
        if self.unknown > _MOST_UNKNOWN * self.tokens > 0:
            log.warning(
                f"{self.unknown / self.tokens:.0%} of the tokens of the {what} are [UNK], which "
                "the model cannot read; choose a --model for their language."
            )
