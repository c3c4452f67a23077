"""The pretraining of BERT's forerunners: guess every token of a passage, with no [MASK]."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from minibert.architectures.model import Model
from minibert.architectures.pretraining import Pretraining
from minibert.arrays import Array, LossBackward
from minibert.data.items import Item, lengths_in
from minibert.model.batch import Batch
from minibert.ops import cross_entropy
from minibert.pretraining.pairs import lay_out


class LanguageModelling(Pretraining):
    """Each passage lies between [CLS] and [SEP].

    Those two are never targets. They give the first and last tokens a state to be guessed from.
    """

    def items(self, indices: Array, rng: np.random.Generator) -> list[Item]:
        cls, sep = self.tokenizer.cls_id, self.tokenizer.sep_id
        texts = (self.corpus.passage(index)[0] for index in self.passages[indices])
        return [Item([self.encoding(*lay_out([ids], cls, sep))]) for ids in texts]

    def loss(
        self, model: Model, items: Sequence[Item], whole: Sequence[Item], keys: Array | None
    ) -> tuple[Array, LossBackward[None]]:
        batch = Batch.pack([item.encodings[0] for item in items], keys)
        rows = target_rows(batch)
        logits, logits_backward = self.guess(model, batch, rows)
        guesses = len(logits) // len(rows)  # of each token
        targets = np.tile(batch.ids[rows], guesses)
        loss, loss_backward = cross_entropy(logits, targets, guesses * target_count(whole))
        return loss, lambda dloss: logits_backward(loss_backward(dloss))

    def scores(self, model: Model, held_out: Self) -> dict[str, Any]:
        def guesses(items: list[Item]) -> tuple[Array, Array]:
            batch = Batch.pack([item.encodings[0] for item in items], inference=True)
            rows = target_rows(batch)
            logits = self.corrected(self.guess(model, batch, rows)[0])
            return logits, np.tile(batch.ids[rows], len(logits) // len(rows))

        return self.token_scores(held_out.items_to_score(), guesses)


def target_rows(batch: Batch) -> Array:
    last = np.repeat(batch.lengths - 1, batch.lengths)
    return np.flatnonzero((batch.positions > 0) & (batch.positions < last))


def target_count(items: Sequence[Item]) -> int:
    return sum(length - 2 for length in lengths_in(*items))
