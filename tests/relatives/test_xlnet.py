"""XLNet's orders and streams."""

import itertools

import numpy as np
import pytest
from scipy.special import log_softmax

from minibert.architectures.pretraining import Options, batch_of_ids
from minibert.data.corpus import Corpus
from minibert.gradcheck.model_cases import CONFIG, TOKENIZER, small_model
from minibert.relatives.xlnet import Permutations
from tests.helpers import assert_close

IDS = np.array([2, 5, 6, 7, 8, 9, 3, 2, 10, 11, 3])  # two texts


@pytest.fixture(scope="module")
def guess():
    model = small_model(Permutations.head_shapes(CONFIG), architecture="xlnet")
    return lambda ids, rows: Permutations.guess(model, batch_of_ids(np.split(ids, [7])), rows)[0]


@pytest.mark.parametrize("order", [[4, 9, 1, 3], [1, 2, 3, 4, 5, 8], [5, 8, 9, 4]])
def test_a_guess_moves_with_the_given_tokens_and_those_earlier_in_the_order(guess, order):
    before = guess(IDS, np.array(order))
    for at in range(len(IDS)):
        after = guess(np.where(np.arange(len(IDS)) == at, 13, IDS), np.array(order))
        may_move = [(at < 7) == (row < 7) and at not in order[i:] for i, row in enumerate(order)]
        assert (abs(after - before).max(axis=1) > 1e-6).tolist() == may_move


def test_the_guesses_multiply_to_a_distribution_over_both_tokens(guess):
    rows, total = np.array([3, 2]), 0
    for pair in itertools.product(range(len(TOKENIZER)), repeat=2):
        ids = IDS.copy()
        ids[rows] = pair
        total += np.exp(log_softmax(guess(ids, rows), axis=1)[[0, 1], pair].sum())
    assert_close(total, 1, 1e-5)


def test_every_order_of_the_texts_own_tokens_is_drawn():
    with Corpus([(0, "a b c d")], TOKENIZER, room=9) as corpus:
        objective = Permutations(corpus, np.arange(1), TOKENIZER, Options(mask_rate=0.5))
        items = objective.items(np.zeros(200, int), np.random.default_rng(0))
    assert {tuple(item.target) for item in items} == set(itertools.permutations([1, 2, 3, 4], 2))
    assert {TOKENIZER.decode(item.encodings[0].ids) for item in items} == {"a b c d"}
