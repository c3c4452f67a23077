"""Pairs, layout and masks, against values worked out by hand."""

import numpy as np

from minibert.pretraining.masking import Vocabulary, hide_tokens
from minibert.pretraining.pairs import IS_NEXT, halves, lay_out, sentence_pair
from minibert.pretraining.whole_words import choose_words

RNG = np.random.default_rng(0)


def test_a_passage_is_cut_between_sentences_or_else_in_its_middle():
    assert {len(halves((np.arange(9), np.array([0, 2, 7])), RNG)[0]) for _ in range(30)} == {2, 7}
    cuts = [len(halves((np.arange(n), np.array([0])), RNG)[0]) for n in (1, 2, 5, 8)]
    assert cuts == [1, 1, 3, 4]


def test_a_wrong_second_sentence_is_cut_to_fit():
    own, other = (np.arange(6), np.array([0, 4])), (np.arange(10, 17), np.array([0, 1]))
    pairs = (sentence_pair(own, lambda: other, 7, RNG) for _ in range(30))
    found = {(*a, "|", *b, label == IS_NEXT) for a, b, label in pairs}
    assert found == {(0, 1, 2, 3, "|", 4, 5, True), (0, 1, 2, 3, "|", 11, 12, 13, False)}


def test_the_first_separator_belongs_to_sentence_a():
    ids, segments = lay_out([np.array([5, 6, 7]), np.array([8])], 1, 2)
    assert (ids.tolist(), segments.tolist()) == ([1, 5, 6, 7, 2, 8, 2], [0, 0, 0, 0, 0, 1, 1])
    assert [x.tolist() for x in lay_out([np.array([5])], 1, 2)] == [[1, 5, 2], [0, 0, 0]]


def test_whole_words_fill_the_rate_and_never_pass_it():
    vocabulary = Vocabulary(0, np.array([False, True, True]), np.array([1, 2]))
    ids, continues = np.array([0, *[1, 2] * 10, 0]), np.array([False, False, True])
    for rate, count in (0.4, 8), (0.45, 8), (0.5, 10):
        chosen = choose_words(ids, vocabulary, continues, rate, RNG)
        assert ids[chosen].tolist() == [1, 2] * (count // 2)


def test_a_mixture_gives_the_shares_of_masks_and_of_random_tokens():
    vocabulary, ids = (
        Vocabulary(0, np.array([False, True, True]), np.array([2])),
        np.ones(9000, int),
    )
    seen = hide_tokens(ids, np.arange(9000), vocabulary, RNG, mixture=(0.5, 0.3))
    assert abs(np.bincount(seen) / 9000 - [0.5, 0.2, 0.3]).max() < 0.02
