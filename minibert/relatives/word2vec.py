"""word2vec (Mikolov et al., 2013): one vector for each token, whatever its context.

CBOW guesses a token from the mean of its neighbours' vectors. Negative sampling spares it a
softmax over the vocabulary: it only has to tell the true token from a few random ones.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from minibert.architectures.architecture import Architecture, Shapes
from minibert.architectures.heads import mean_head
from minibert.architectures.language_modelling import LanguageModelling, target_count, target_rows
from minibert.architectures.model import Model
from minibert.architectures.tensors import TOKENS
from minibert.arrays import Array, Backward, LossBackward
from minibert.data.items import Item
from minibert.model.batch import Batch
from minibert.model.bert import States
from minibert.model.config import Config
from minibert.model.encoder import Run, encoder
from minibert.ops import dropout, embedding, linear
from minibert.parameters import Parameter

WINDOW = 4  # neighbours on each side
NEGATIVES = 5  # random tokens for each true one
OUTPUT_VECTORS = "lm_head.weight"  # a token has a second vector, for when it is the one guessed


def word2vec(batch: Batch, table: Parameter, config: Config) -> States:
    """There are no layers, so there is one state: the vectors themselves."""
    vectors, lookup_backward = embedding(batch.ids, table)
    x, dropout_backward = dropout(vectors, batch.token_noise("embeddings", config.dropout))
    states, encoder_backward = encoder(x, [], Run(batch, config))
    return states, lambda dstates: lookup_backward(dropout_backward(encoder_backward(dstates)))


def bag_of_words(model: Model, batch: Batch, rows: Array) -> tuple[Array, Backward[None]]:
    return mean_of_neighbours(lambda ids: embedding(ids, model.parameters[TOKENS]), batch, rows)


def mean_of_neighbours(
    look_up: Callable[[Array], tuple[Array, Backward[None]]], batch: Batch, rows: Array
) -> tuple[Array, Backward[None]]:
    """The mean of the vectors around each of n rows, in no order: (n, H)."""
    offsets = np.array([offset for offset in range(-WINDOW, WINDOW + 1) if offset])
    places = batch.positions[rows, None] + offsets  # (n, 2 WINDOW)
    inside = (places >= 0) & (places < np.repeat(batch.lengths, batch.lengths)[rows, None])
    neighbours = batch.ids[rows[:, None] + offsets * inside]  # those outside will get no share
    vectors, lookup_backward = look_up(neighbours.ravel())
    shares = inside / inside.sum(axis=1, keepdims=True)
    shares = np.asarray(shares[:, :, None], vectors.dtype, like=vectors)
    context = (shares * vectors.reshape(*places.shape, -1)).sum(axis=1)

    def backward(dcontext: Array) -> None:
        lookup_backward((shares * dcontext[:, None]).reshape(vectors.shape))

    return context, backward


def negative_sampling_loss(
    context: Array, candidates: Array, table: Parameter, count: int
) -> tuple[Array, LossBackward]:
    """-log sigmoid(true token's score) - sum log sigmoid(-random token's score), over `count`.

    `candidates` is (n, 1 + NEGATIVES), with the true token first.
    """
    looked_up, lookup_backward = embedding(candidates.ravel(), table)
    vectors = looked_up.reshape(*candidates.shape, -1)
    signs = np.asarray([1] + [-1] * (candidates.shape[1] - 1), context.dtype, like=context)
    margins = signs * (vectors * context[:, None]).sum(axis=2)  # positive where it is right
    losses = np.logaddexp(0, -margins)  # -log sigmoid(margin), without overflow
    loss = losses.sum() / count

    def backward(dloss: float) -> Array:
        dmargins = (np.exp(-losses) - 1) * (dloss / count)  # sigmoid(margin) - 1
        dscores = (signs * dmargins)[:, :, None]
        lookup_backward((dscores * context[:, None]).reshape(looked_up.shape))
        return (dscores * vectors).sum(axis=1)

    return loss, backward


class NegativeSampling(LanguageModelling):
    """An item's target is the random tokens for each of its true ones."""

    loss_in_nats = False
    context = staticmethod(bag_of_words)

    @staticmethod
    def head_shapes(config: Config) -> Shapes:
        return {OUTPUT_VECTORS: (config.vocab_size, config.hidden_size)}

    def items(self, indices: Array, rng: np.random.Generator) -> list[Item]:
        items = super().items(indices, rng)
        counts = [target_count([item]) for item in items]
        drawn = rng.choice(len(self.noise), (sum(counts), NEGATIVES), p=self.noise)
        negatives = np.split(drawn, np.cumsum(counts)[:-1])
        return [Item(item.encodings, own) for item, own in zip(items, negatives)]

    def loss(
        self, model: Model, items: Sequence[Item], whole: Sequence[Item], keys: Array | None
    ) -> tuple[Array, LossBackward[None]]:
        batch = Batch.pack([item.encodings[0] for item in items])
        rows, negatives = target_rows(batch), np.concatenate([item.target for item in items])
        context, context_backward = self.context(model, batch, rows)
        candidates, table = (
            np.column_stack([batch.ids[rows], negatives]),
            model.parameters[OUTPUT_VECTORS],
        )
        loss, loss_backward = negative_sampling_loss(
            context, candidates, table, target_count(whole)
        )
        return loss, lambda dloss: context_backward(loss_backward(dloss))

    @cached_property
    def noise(self) -> Array:
        """Each token's chance to be drawn. The power of 3/4 gives rare ones more than their due."""
        return self.frequencies**0.75 / (self.frequencies**0.75).sum()

    @classmethod
    def guess(cls, model: Model, batch: Batch, rows: Array) -> tuple[Array, Backward[None]]:
        """Every token's score, which only the held-out loss needs."""
        context, context_backward = cls.context(model, batch, rows)
        logits, output_backward = linear(context, *model.dense("lm_head"))
        return logits, lambda dlogits: context_backward(output_backward(dlogits))

    def corrected(self, logits: Array) -> Array:
        """A score learns log p(token | context) - log noise(token), give or take a constant."""
        return logits + np.asarray(np.log(self.noise), logits.dtype, like=logits)


WORD2VEC = Architecture(
    "Word2Vec",
    forward=word2vec,
    shapes=lambda config: {TOKENS: (config.vocab_size, config.hidden_size)},
    weights=lambda model: model.parameters[TOKENS],
    fit=lambda config: replace(config, layers=0, heads=1, feed_forward_size=1, segments=0),
    quick_start=None,
    sentence_head=mean_head,
    pretraining=NegativeSampling,
    rate_factor=10,
).register()
