"""Each task's loss and windows, against values worked out by hand."""

from itertools import islice

import numpy as np
import pytest

from minibert.tasks import choose, classify, qa, regress, tag
from tests.helpers import assert_close


def test_classes_scores_and_tags():
    logits = np.log([[1.0, 3], [1, 1], [4, 1]])
    loss, _ = classify.classification_loss(logits, np.array([1, 0, 1]), 6)
    assert_close(loss, -np.log(3 / 4 * 1 / 2 * 1 / 5) / 6, 1e-12)
    loss, _ = tag.tagging_loss(logits, np.array([0, 2]), np.array([0, 0]), 2)
    assert_close(loss, -np.log(1 / 4 * 4 / 5) / 2, 1e-12)
    loss, _ = regress.regression_loss(np.array([[1.0], [5]]), np.array([2.0, 2]), 4)
    assert loss == (1 + 9) / 4


def test_a_question_with_fewer_choices_shares_with_no_others():
    logits = np.log([[1.0], [2], [5], [1], [3]])
    loss, backward = choose.choice_loss(logits, np.array([3, 2]), np.array([2, 0]), 2)
    assert_close(loss, -np.log(5 / 8 * 1 / 4) / 2, 1e-12)
    assert_close(2 * backward(1.0)[:, 0], [1 / 8, 2 / 8, -3 / 8, -3 / 4, 3 / 4], 1e-12)


def test_a_span_has_two_softmaxes_over_its_own_window():
    logits = np.log([[1.0, 1], [2, 1], [5, 2], [1, 4], [3, 1]])
    loss, _ = qa.span_loss(logits, np.array([3, 2]), np.array([[1, 2], [0, 0]]), 4)
    assert_close(loss, -np.log(2 / 8 * 2 / 4 * 1 / 4 * 4 / 5) / 4, 1e-12)
    assert qa.no_answer_score(np.array([[1.0, 2], [4, 8]])) == 3


@pytest.mark.parametrize(("last", "found"), [(29, (2.0, (0, 29))), (30, (1.5, (0, 0)))])
def test_an_answer_has_at_most_thirty_tokens(last, found):
    starts, ends = np.zeros((2, 40))
    starts[0], ends[last] = 1.5, 0.5
    assert qa.best_span(starts, ends) == found


def test_answer_windows_step_by_128_or_by_half_a_window():
    assert [*qa.window_starts(600, 320)] == [0, 128, 256, 384]
    assert [*qa.window_starts(12, 5)] == [0, 3, 6, 9]
    assert [*qa.window_starts(12, 6)] == [0, 3, 6]
    assert [*qa.window_starts(4, 5)] == [0]


def test_word_windows_keep_a_quarter_for_context_on_each_side():
    def windows(length):
        found = islice(tag.word_windows(range(length), length, 8), 9)  # fail, rather than hang
        return [(at, own.start, own.stop) for at, own in found]

    assert windows(20) == [(0, 0, 6), (4, 6, 10), (8, 10, 14), (12, 14, 20)]
    assert windows(11) == [(0, 0, 6), (3, 6, 11)]  # the last one moves back, to be full
    assert windows(8) == [(0, 0, 8)]
