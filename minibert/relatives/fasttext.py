"""fastText (Bojanowski et al., 2017): word2vec, with a word's vector made from its letters.

"<where>" is the mean of a vector for itself and one for each run of 3 to 6 letters in it: "<wh",
"whe", "her" and so on. Words that are spelled alike so share what they learn, and a word that was
never seen has a vector too. It reads whole words, so it glues the tokenizer's pieces together.
"""

import functools
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from minibert.architectures.model import Model
from minibert.architectures.tensors import weights_of
from minibert.arrays import Array, Backward
from minibert.model.batch import Batch
from minibert.model.bert import States
from minibert.model.config import Config
from minibert.model.encoder import Run, encoder
from minibert.ops import dropout, embedding, take_rows
from minibert.ops.sum_runs import sum_runs
from minibert.parameters import Parameter
from minibert.relatives.word2vec import WORD2VEC, NegativeSampling, mean_of_neighbours
from minibert.text.internals import continuations
from minibert.text.tokenizer import Tokenizer

NGRAMS = "embeddings.ngram_embeddings.weight"


@dataclass(frozen=True, kw_only=True)
class FastTextConfig(Config):
    table_size: int = 64_000  # there are too many runs to have a row each, so they share by hash


class Weights(NamedTuple):
    table: Parameter  # (table_size, H)
    tokenizer: Tokenizer
    continues: Array  # (V,) True for a piece that is the rest of a word


def ngrams(word: str) -> list[str]:
    """The brackets tell a prefix or a suffix from the same letters elsewhere."""
    word = f"<{word}>"
    runs = (word[i : i + n] for n in range(3, 7) for i in range(len(word) - n + 1))
    return [word, *(run for run in runs if run != word)]


@functools.lru_cache(maxsize=2**17)
def _hashes(word: str) -> Array:
    """Which row a run has is part of a saved model, so this hash must never change."""
    return np.array([zlib.crc32(run.encode()) for run in ngrams(word)])


def word_vectors(words: Sequence[str], table: Parameter) -> tuple[Array, Backward[None]]:
    hashes = [_hashes(word) for word in words]
    sizes = np.array([len(own) for own in hashes])
    vectors, lookup_backward = embedding(np.concatenate(hashes) % table.shape[0], table)
    sums, sums_backward = sum_runs(vectors, sizes)
    counts = np.asarray(sizes[:, None], sums.dtype, like=sums)
    return sums / counts, lambda dy: lookup_backward(sums_backward(dy / counts))


def in_words(batch: Batch, weights: Weights) -> tuple[list[str], Batch, Array]:
    """The different words; the same texts as numbers of those; and each token's row there."""
    is_special = np.isin(batch.ids, weights.tokenizer.special_ids)
    starts = ~weights.continues[batch.ids] | (batch.positions == 0) | np.roll(is_special, 1)
    tokens, bounds = batch.ids.tolist(), [*np.flatnonzero(starts).tolist(), len(starts)]
    numbers: dict[tuple[int, ...], int] = {}
    pieces = (tuple(tokens[a:b]) for a, b in pairwise(bounds))
    ids = np.array([numbers.setdefault(word, len(numbers)) for word in pieces])
    texts = Batch(ids, np.zeros_like(ids), np.add.reduceat(starts.astype(int), batch.starts))
    words = [weights.tokenizer.decode(word, keep_special=True).strip() for word in numbers]
    return words, texts, np.cumsum(starts) - 1


def look_up(words: Sequence[str], table: Parameter, ids: Array) -> tuple[Array, Backward[None]]:
    vectors, vectors_backward = word_vectors(words, table)
    chosen, rows_backward = take_rows(vectors, ids)
    return chosen, lambda dchosen: vectors_backward(rows_backward(dchosen))


def fasttext(batch: Batch, weights: Weights, config: Config) -> States:
    """Each of a word's pieces gets the vector of the whole word."""
    words, texts, rows = in_words(batch, weights)
    vectors, lookup_backward = look_up(words, weights.table, texts.ids[rows])
    x, dropout_backward = dropout(vectors, batch.token_noise("embeddings", config.dropout))
    states, encoder_backward = encoder(x, [], Run(batch, config))
    return states, lambda dstates: lookup_backward(dropout_backward(encoder_backward(dstates)))


class FromLetters(NegativeSampling):
    @staticmethod
    def context(model: Model, batch: Batch, rows: Array) -> tuple[Array, Backward[None]]:
        """The words around a token's own word, whose letters would give the token away."""
        words, texts, word_rows = in_words(batch, weights_of(model))
        vectors_of = functools.partial(look_up, words, weights_of(model).table)
        return mean_of_neighbours(vectors_of, texts, word_rows[rows])


def weights(model: Model) -> Weights:
    continues = np.zeros(model.config.vocab_size, bool)
    continues[: len(model.tokenizer)] = continuations(model.tokenizer)
    return Weights(model.parameters[NGRAMS], model.tokenizer, continues)


FASTTEXT = WORD2VEC.variant(
    "fastText",
    forward=fasttext,
    shapes=lambda config: {NGRAMS: (config.table_size, config.hidden_size)},
    weights=weights,
    config=FastTextConfig,
    fit=lambda config: WORD2VEC.fit(replace(config, table_size=8 * config.vocab_size)),
    pretraining=FromLetters,
).register()
