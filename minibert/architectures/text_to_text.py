"""An encoder with a decoder: how it learns a target from a source, and how it writes one."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np

from minibert.architectures.continuation import continuation
from minibert.architectures.model import Model
from minibert.architectures.pretraining import Pretraining, batch_of_ids
from minibert.arrays import Array, Backward, LossBackward
from minibert.backends import finite
from minibert.data.items import Item
from minibert.model.batch import Batch
from minibert.ops import cross_entropy, take_rows
from minibert.ops.past import Past
from minibert.pretraining.span_corruption import cut_out, noise_spans
from minibert.randomness import fold
from minibert.text.internals import ids_of, layout_of
from minibert.text.tokenizer import Tokenizer

# From the targets so far to the logits of each one's next token.
Decode: TypeAlias = Callable[[Batch], tuple[Array, Backward[None]]]
SENTINELS = tuple(f"<extra_id_{number}>" for number in range(100))
DECODER = "decoder."  # the start of its tensors' names


class SpanCorruption(Pretraining):
    """An item is a source, and its target is a list of ids that ends with the separator."""

    takes_a_rate, has_decoder, loss_in_nats, reserved = True, True, False, SENTINELS

    @staticmethod
    @abstractmethod
    def read(model: Model, sources: Batch) -> Decode:
        """Run the encoder, and return a decoder that attends to its output."""

    def items(self, indices: Array, rng: np.random.Generator) -> list[Item]:
        items = []
        for index in self.passages[indices]:
            ids = self.corpus.passage(index)[0].tolist()
            spans = noise_spans(len(ids), self.options.mask_rate, rng)
            source, target = cut_out(ids, spans, self._sentinels)
            items.append(Item([self.single(source)], [*target, self.tokenizer.sep_id]))
        return items

    def loss(
        self, model: Model, items: Sequence[Item], whole: Sequence[Item], keys: Array | None
    ) -> tuple[Array, LossBackward[None]]:
        return target_loss(model, items, whole, keys)

    @staticmethod
    def guess(model: Model, batch: Batch, rows: Array) -> tuple[Array, Backward[None]]:
        """Each token as a span of its own, in a copy of its text between [CLS] and [SEP]."""
        sentinel, (opening, _, closing) = (
            sentinels_of(model.tokenizer)[0],
            layout_of(model.tokenizer),
        )
        sources = []
        for row, text in zip(rows, np.searchsorted(batch.starts, rows, "right") - 1):
            first, last = batch.starts[text], batch.starts[text] + batch.lengths[text] - 1
            before, after = batch.ids[first + 1 : row], batch.ids[row + 1 : last]
            sources.append(np.array([*opening, *before, sentinel, *after, *closing]))
        targets = [[sentinel, sentinel]] * len(rows)  # the decoder never sees a target's last
        logits, backward = forced(model, batch_of_ids(sources), targets)
        second, rows_backward = take_rows(logits, np.arange(1, len(logits), 2))
        return second, lambda dsecond: backward(rows_backward(dsecond))

    def scores(self, model: Model, held_out: Self) -> dict[str, Any]:
        """For the spans' own tokens, given that a span goes on, as the unigram baseline is."""
        is_mark = np.isin(
            np.arange(model.config.vocab_size), [*self._sentinels, self.tokenizer.sep_id]
        )

        def guesses(items: list[Item]) -> tuple[Array, Array]:
            sources = Batch.pack([item.encodings[0] for item in items], inference=True)
            logits, _ = forced(model, sources, [item.target for item in items])
            wanted = np.concatenate([item.target for item in items])
            rows, marks = np.flatnonzero(~is_mark[wanted]), np.asarray(is_mark, like=logits)
            return np.where(marks, -1e4, take_rows(logits, rows)[0]), wanted[rows]

        return self.token_scores(held_out.items_to_score(), guesses)

    @cached_property
    def _sentinels(self) -> list[int]:
        return sentinels_of(self.tokenizer)


def sentinels_of(tokenizer: Tokenizer) -> list[int]:
    """In a vocabulary that was made for another model, its one mask stands for every span."""
    own = ids_of(tokenizer, SENTINELS)
    return own or [tokenizer.mask_id if tokenizer.mask_id >= 0 else tokenizer.unknown_id]


def forced(
    model: Model, sources: Batch, targets: Sequence[Sequence[int]]
) -> tuple[Array, Backward[None]]:
    """Teacher forcing: the logits of every target token at once, each after the true ones."""
    ids = np.concatenate([[_start_id(model), *target[:-1]] for target in targets])
    keys = None if sources.keys is None else fold(sources.keys, "decoder")
    lengths = np.array([len(target) for target in targets])
    return _read(model, sources)(Batch(ids, np.zeros_like(ids), lengths, keys, sources.inference))


def target_loss(
    model: Model, items: Sequence[Item], whole: Sequence[Item], keys: Array | None
) -> tuple[Array, LossBackward[None]]:
    sources = Batch.pack([item.encodings[0] for item in items], keys)
    targets, count = [item.target for item in items], sum(len(item.target) for item in whole)
    logits, logits_backward = forced(model, sources, targets)
    loss, loss_backward = cross_entropy(logits, np.concatenate(targets), count)
    return loss, lambda dloss: logits_backward(loss_backward(dloss))


def write(model: Model, sources: Sequence[Sequence[int]], most: int) -> list[list[int]]:
    """For each source, the likeliest token again and again: up to the separator, or `most`."""
    end, known = model.tokenizer.sep_id, len(model.tokenizer)
    texts, going = np.full((len(sources), 1), _start_id(model)), np.arange(len(sources))
    while len(going) and texts.shape[1] <= most:
        # Once half of the texts have ended, it is cheaper to start afresh with the others.
        rows, start, pasts = going, 0, defaultdict[int, Past](Past)
        decode = _read(model, batch_of_ids([np.array(sources[row]) for row in rows.tolist()]))
        while 2 * len(going) > len(rows) and texts.shape[1] <= most:
            logits, _ = decode(continuation(texts[rows], start, pasts))
            last = finite(logits).reshape(len(rows), -1, logits.shape[1])[:, -1, :known]
            start, texts = texts.shape[1], np.column_stack([texts, np.full(len(texts), end)])
            texts[rows, -1] = last.argmax(axis=1)
            going = going[texts[going, -1] != end]
    return [ids[: ids.index(end) + 1] if end in ids else ids for ids in texts[:, 1:].tolist()]


def has_decoder(model: Model) -> bool:
    """A model that was fine-tuned to classify has kept only its encoder."""
    is_there = any(name.startswith(DECODER) for name in model.parameters)
    return is_there and model.architecture.pretraining.has_decoder


def _read(model: Model, sources: Batch) -> Decode:
    objective = model.architecture.pretraining
    assert issubclass(objective, SpanCorruption)
    return objective.read(model, sources)


def _start_id(model: Model) -> int:
    return int(vars(model.config)["start_id"])
