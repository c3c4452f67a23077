"""Around `minibert/tasks/retrieve.py`: pairs from files, and a loss that needs the whole batch."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np

from minibert.architectures.model import Model
from minibert.arrays import Array, Backward, LossBackward, Shape
from minibert.backends import to_host
from minibert.data.collections import read_pairs
from minibert.data.columns import Columns
from minibert.data.examples import Example
from minibert.data.items import Item
from minibert.messages import MinibertError
from minibert.model.config import Config
from minibert.ops import take_rows
from minibert.ops.mean_rows import mean_rows
from minibert.tasks.retrieve import contrastive_loss, unit_length
from minibert.text.tokenizer import Tokenizer
from minibert.workflows.tasks.task import Prediction, Task, batch_of


class Retrieve(Task):
    """An example's text is a query, its pair the passage, and its choices any hard negatives.

    An item has those texts in that order, and in a training step its own dropout key as a target.
    """

    name, max_length = "retrieve", 256
    _latest: tuple[Any, ...] = (None,)  # a step's items and weights, with their loss and gradient

    @classmethod
    def read(cls, path: Path, columns: Columns, labelled: bool) -> Iterable[Example]:
        return read_pairs(path, columns)

    @classmethod
    def for_examples(cls, examples: Sequence[Example]) -> Self:
        if len({text for e in examples for text in (e.pair, *e.choices)}) < 2:
            raise MinibertError("Retrieval learns to tell passages apart, so it needs two or more.")
        return cls(options={"pooling": "mean", "normalize": True})

    def check(self, examples: Sequence[Example]) -> list[Example]:
        for example in examples:
            negatives = example.choices
            if isinstance(negatives, str) or not all(
                isinstance(x, str) and x.strip() for x in negatives
            ):
                raise MinibertError(f"{example.where}: give the negatives as a list of texts.")
            _passage_of(example)
        return list(examples)

    def head_shapes(self, config: Config) -> dict[str, Shape]:
        return {}

    def prepare(self, example: Example, tokenizer: Tokenizer, max_length: int) -> list[Item]:
        texts = example.text, _passage_of(example), *example.choices
        return [Item([tokenizer.encode(text, None, max_length) for text in texts])]

    def _for_a_step(self, items: list[Item], rng: np.random.Generator) -> list[Item]:
        """A part of a step must be able to draw the dropout of every other part."""
        keys = rng.integers(2**32, size=len(items)).tolist()
        return [replace(item, target=key) for item, key in zip(items, keys)]

    def training_loss(
        self,
        model: Model,
        items: Sequence[Item],
        whole: Sequence[Item] | None = None,
        keys: Array | None = None,
    ) -> tuple[Array, LossBackward[None]]:
        """Each vector's gradient depends on all the others. So for a step in parts, a first pass
        keeps nothing but the vectors, and each part then takes its own back (Gao et al., 2021).
        """
        if whole is None or len(items) == len(whole):
            vectors, vectors_backward = self._vectors(model, items, _keys(items, keys))
            loss, loss_backward = _loss(vectors, items)
            return loss, lambda dloss: vectors_backward(loss_backward(dloss))
        step = whole, model.parameters.flat.version
        if self._latest[0] is not whole or self._latest[1] != step[1]:
            parts = (whole[i : i + len(items)] for i in range(0, len(whole), len(items)))
            each = [self._vectors(model, x, _keys(x, keys), inference=True)[0] for x in parts]
            self._latest = *step, *_loss(np.concatenate(each), whole)
        loss, loss_backward = self._latest[2:]
        own = {id(item) for item in items}
        rows = np.flatnonzero([id(item) in own for item in whole for _ in item.encodings])
        _, vectors_backward = self._vectors(model, items, _keys(items, keys))
        share = len(items) / len(whole)
        return loss * share, lambda dloss: vectors_backward(loss_backward(dloss)[rows])

    def loss(self, logits: Array, items: Sequence[Item], whole: Sequence[Item]) -> NoReturn:
        raise MinibertError("Retrieval has vectors, and no logits; call training_loss.")

    def _vectors(
        self, model: Model, items: Sequence[Item], keys: Array | None, inference: bool = False
    ) -> tuple[Array, Backward[None]]:
        batch = batch_of(items, keys, inference)
        hidden, encoder_backward = model.encode(batch)
        by_mean = self.options["pooling"] == "mean"
        pooled, pool_backward = (
            mean_rows(hidden, batch.lengths) if by_mean else take_rows(hidden, batch.starts)
        )
        vectors, unit_backward = unit_length(pooled)
        return vectors, lambda dvectors: encoder_backward(pool_backward(unit_backward(dvectors)))

    def _to_decode(self, model: Model, items: Sequence[Item]) -> list[Array]:
        vectors = to_host(self._vectors(model, items, None, inference=True)[0])
        return np.split(vectors, _query_rows(items)[1:])

    def decode(self, example: Example, items: Sequence[Item], logits: list[Array]) -> Prediction:
        return {"score": float(logits[0][0] @ logits[0][1])}

    def score(self, examples: Sequence[Example], predictions: Sequence[Prediction]) -> NoReturn:
        raise MinibertError("Retrieval is scored on a whole collection; call minibert.evaluate.")


def _passage_of(example: Example) -> str:
    if example.pair is None:
        raise MinibertError(
            f"{example.where} has a query and no passage; give one as its pair, or use `search`."
        )
    return example.pair


def _keys(items: Sequence[Item], keys: Array | None) -> Array | None:
    if keys is None or items[0].target is None:
        return keys
    return np.array([item.target for item in items], np.uint32)


def _query_rows(items: Sequence[Item]) -> Array:
    return np.cumsum([0, *(len(item.encodings) for item in items[:-1])])


def _loss(vectors: Array, items: Sequence[Item]) -> tuple[Array, LossBackward]:
    """A query may come twice, and so may a passage. No right answer is taken for a wrong one."""
    asking = _query_rows(items)
    answering = np.delete(np.arange(len(vectors)), asking)
    numbers: dict[tuple[int, ...], int] = {}
    encodings = (encoding for item in items for encoding in item.encodings)
    texts = np.array([numbers.setdefault(tuple(e.ids), len(numbers)) for e in encodings])
    pairs = texts[asking, None] * len(numbers) + texts[answering]
    rows, answers = np.arange(len(items)), asking - np.arange(len(items))
    is_candidate = ~np.isin(pairs, pairs[rows, answers])
    is_candidate[rows, answers] = True
    queries, queries_backward = take_rows(vectors, asking)
    passages, passages_backward = take_rows(vectors, answering)
    loss, loss_backward = contrastive_loss(queries, passages, answers, is_candidate)

    def backward(dloss: float) -> Array:
        dqueries, dpassages = loss_backward(dloss)
        return queries_backward(dqueries) + passages_backward(dpassages)

    return loss, backward
