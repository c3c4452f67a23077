"""How likely a pretrained model finds a sentence."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from minibert.architectures.model import Model
from minibert.architectures.pretraining import batch_of_ids
from minibert.arrays import Array
from minibert.backends import finite
from minibert.data.items import batches
from minibert.pretraining.pairs import lay_out


class _Question(NamedTuple):
    sentence: int
    ids: Array  # with [CLS] and [SEP]
    places: Array  # of the tokens to guess


def log_likelihoods(model: Model, sentences: Iterable[Sequence[int]]) -> Array:
    """For each sentence's ids, the sum over its tokens of the log of that token's probability.

    A left-to-right model guesses each token from those before it, all in one pass, and the sum is
    the sentence's log-likelihood. A masked model needs a copy of the sentence for each token, with
    only that one hidden. Its sum is the pseudo-log-likelihood (Salazar et al., 2020).
    """
    owners, terms = list[int](), list[float]()
    for some in batches(_questions(model, sentences), lambda question: [len(question.ids)]):
        batch = batch_of_ids([question.ids for question in some])
        rows = np.concatenate([start + q.places for start, q in zip(batch.starts, some)])
        logits, _ = model.architecture.pretraining.guess(model, batch, rows)
        terms.extend(
            scipy.special.log_softmax(finite(logits), axis=1)[np.arange(len(rows)), batch.ids[rows]]
        )
        owners.extend(question.sentence for question in some for _ in question.places)
    return np.bincount(owners, terms)


def _questions(model: Model, sentences: Iterable[Sequence[int]]) -> Iterator[_Question]:
    for index, sentence in enumerate(sentences):
        ids, _ = lay_out([np.array(sentence)], model.tokenizer.cls_id, model.tokenizer.sep_id)
        places = np.arange(1, len(ids) - 1)
        for hidden in places[:, None] if model.architecture.pretraining.masked else [places]:
            yield _Question(index, ids, hidden)
