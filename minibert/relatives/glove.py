"""GloVe (Pennington et al., 2014): one vector for each token, from counts alone.

It reads the corpus once, to count how often each two tokens stand near each other. Then it fits
vectors whose dot products are the logarithms of those counts, so that a difference of two vectors
stands for a ratio of probabilities.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import scipy

from minibert.architectures.architecture import Shapes
from minibert.architectures.language_modelling import LanguageModelling
from minibert.architectures.model import Model
from minibert.architectures.pretraining import batch_of_ids
from minibert.architectures.tensors import TOKENS
from minibert.arrays import Array, Backward, LossBackward
from minibert.data.items import Item
from minibert.model.batch import Batch
from minibert.model.bert import States
from minibert.model.config import Config
from minibert.model.encoder import Run, encoder
from minibert.ops import dropout, embedding, linear
from minibert.parameters import Parameter
from minibert.pretraining.pairs import lay_out
from minibert.randomness import generator
from minibert.relatives.word2vec import WINDOW, WORD2VEC, bag_of_words
from minibert.views import reshaped

CONTEXTS = "embeddings.context_embeddings.weight"  # a token's vector for when it is the neighbour
BIASES = "lm_head.token_bias", "lm_head.bias"  # of a token, and of a neighbour
ENOUGH = 100  # x_max: from this count on, a pair has its full weight
CELLS = 128  # of the table of counts in an item, which so costs about as much as a passage


def glove(batch: Batch, tables: Sequence[Parameter], config: Config) -> States:
    """The counts are symmetric, so a token's two vectors differ only by chance: take their sum."""
    (w, w_backward), (c, c_backward) = (embedding(batch.ids, table) for table in tables)
    x, dropout_backward = dropout(w + c, batch.token_noise("embeddings", config.dropout))
    states, encoder_backward = encoder(x, [], Run(batch, config))

    def backward(dstates: Mapping[int, Array]) -> None:
        dsum = dropout_backward(encoder_backward(dstates))
        w_backward(dsum)
        c_backward(dsum)

    return states, backward


def cooccurrences(batch: Batch, size: int) -> "scipy.sparse.csr_array":
    """X, (V, V): two tokens that stand d apart, within the window, count 1 / d."""
    counts = scipy.sparse.csr_array((size, size))
    for apart in range(1, WINDOW + 1):
        right = np.flatnonzero(batch.positions >= apart)
        pairs = batch.ids[right - apart], batch.ids[right]
        counts += scipy.sparse.csr_array((np.full(len(right), 1 / apart), pairs), (size, size))
    return counts + counts.T


def glove_loss(
    model: Model, tokens: Array, neighbours: Array, counts: Array, total: int
) -> tuple[Array, LossBackward[None]]:
    """Equation 8: the sum of f(X_ij) (w_i c_j + b_i + b_j - log X_ij)^2, over `total`."""
    token_bias, neighbour_bias = (model.parameters[name] for name in BIASES)
    w, w_backward = embedding(tokens, model.parameters[TOKENS])
    c, c_backward = embedding(neighbours, model.parameters[CONTEXTS])
    b_i, b_i_backward = embedding(tokens, reshaped(token_bias, (*token_bias.shape, 1)))
    b_j, b_j_backward = embedding(neighbours, reshaped(neighbour_bias, (*token_bias.shape, 1)))
    # A rare pair's count is mostly chance, and so weighs less.
    f, wanted = np.minimum(counts / ENOUGH, 1) ** 0.75, np.log(counts)
    f, wanted = (np.asarray(x[:, None], w.dtype, like=w) for x in (f, wanted))
    error = (w * c).sum(axis=1, keepdims=True) + b_i + b_j - wanted  # (n, 1)
    loss = (f * error**2).sum() / total

    def backward(dloss: float) -> None:
        derror = f * error * (2 * dloss / total)
        w_backward(derror * c)
        c_backward(derror * w)
        b_i_backward(derror)
        b_j_backward(derror)

    return loss, backward


class Counts(LanguageModelling):
    """An item is some cells of X that are not zero: their tokens, with neighbours and counts."""

    loss_in_nats = False

    @staticmethod
    def head_shapes(config: Config) -> Shapes:
        return dict.fromkeys(BIASES, (config.vocab_size,))

    @cached_property
    def cells(self) -> tuple[Array, Array, Array]:
        size, ends = len(self.tokenizer), (self.tokenizer.cls_id, self.tokenizer.sep_id)
        counts = scipy.sparse.csr_array((size, size))
        for some in np.array_split(self.passages, math.ceil(len(self.passages) / 8192)):
            texts = [lay_out([self.corpus.passage(index)[0]], *ends)[0] for index in some]
            counts += cooccurrences(batch_of_ids(texts), size)
        table = counts.tocoo()
        order = generator(0, "cells").permutation(table.nnz)
        return table.row[order], table.col[order], table.data[order]

    def __len__(self) -> int:
        return math.ceil(len(self.cells[0]) / CELLS)

    def items(self, indices: Array, rng: np.random.Generator) -> list[Item]:
        blocks = ([x[CELLS * i : CELLS * (i + 1)] for x in self.cells] for i in indices)
        return [Item([self.encoding(ids, 0 * ids)], rest) for ids, *rest in blocks]

    def loss(
        self, model: Model, items: Sequence[Item], whole: Sequence[Item], keys: Array | None
    ) -> tuple[Array, LossBackward[None]]:
        tokens = np.concatenate([item.encodings[0].ids for item in items])
        neighbours, counts = map(np.concatenate, zip(*(item.target for item in items)))
        return glove_loss(model, tokens, neighbours, counts, sum(len(x.target[0]) for x in whole))

    def items_to_score(self) -> list[Item]:
        """Passages, so that its held-out loss can stand beside word2vec's."""
        return super().items(*self.sample_to_score())

    @staticmethod
    def guess(model: Model, batch: Batch, rows: Array) -> tuple[Array, Backward[None]]:
        """The mean, over a token's neighbours, of the log of the count that each one expects."""
        context, context_backward = bag_of_words(model, batch, rows)
        output = model.parameters[CONTEXTS], model.parameters[BIASES[1]]
        logits, output_backward = linear(context, *output)
        return logits, lambda dlogits: context_backward(output_backward(dlogits))


GLOVE = WORD2VEC.variant(
    "GloVe",
    forward=glove,
    shapes=lambda c: dict.fromkeys([TOKENS, CONTEXTS], (c.vocab_size, c.hidden_size)),
    weights=lambda model: [model.parameters[TOKENS], model.parameters[CONTEXTS]],
    pretraining=Counts,
).register()
