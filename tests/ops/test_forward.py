"""A gradient check shows that backward fits forward. These show that forward is right."""

import numpy as np
import pytest
import scipy.special
import scipy.stats

from minibert import Parameter, ops
from minibert.gradcheck.call import Call
from minibert.gradcheck.suite import all_cases
from minibert.randomness import dropout_keys
from tests.helpers import assert_close

X = np.random.default_rng(0).standard_normal((6, 12))


def test_against_scipy():
    assert_close(ops.softmax(X * 1e3)[0], scipy.special.softmax(X * 1e3, axis=1), 1e-12)
    assert_close(ops.gelu(X)[0], X * scipy.stats.norm.cdf(X), 1e-12)
    assert_close(ops.gelu_tanh(X)[0], ops.gelu(X)[0], 1e-3)
    normed, _ = ops.layer_norm(X, Parameter(np.full(12, 2)), Parameter(np.ones(12)), 0)
    assert_close(normed, 2 * scipy.stats.zscore(X, axis=1) + 1, 1e-12)
    for logits in X, X * 1e3:
        loss, _ = ops.cross_entropy(logits, np.arange(6))
        assert_close(loss, -np.diag(scipy.special.log_softmax(logits, axis=1)).mean(), 1e-12)


def test_layer_norms_epsilon_is_added_to_the_variance():
    y, _ = ops.layer_norm(np.array([[-3.0, 3]]), Parameter(np.ones(2)), Parameter(np.zeros(2)), 16)
    assert_close(y, [[-0.6, 0.6]], 1e-12)


@pytest.mark.parametrize("causal", [False, True])
def test_attention_is_the_formula_for_each_head_of_each_sequence(causal):
    y, _ = ops.attention(X, np.array([2, 4]), 2, causal=causal)
    for rows in slice(0, 2), slice(2, 6):
        for head in 0, 2:
            q, k, v = (X[rows, at + head : at + head + 2] for at in (0, 4, 8))
            scores = np.where(np.tri(len(q)) + (not causal), q @ k.T / np.sqrt(2), -np.inf)
            assert_close(y[rows, head : head + 2], scipy.special.softmax(scores, 1) @ v, 1e-12)


def test_a_fully_masked_row_is_finite():
    y, backward = ops.attention(X, np.array([6]), 2, mask=np.zeros((6, 6), bool))
    assert not y.any() and not backward(np.ones_like(y)).any()


def test_a_batch_without_a_target_is_finite():
    loss, backward = ops.cross_entropy(np.zeros((0, 5)), np.zeros(0, int))
    assert loss == 0 and backward(1.0).shape == (0, 5)


def test_repeated_ids_add_up():
    table = Parameter(X)
    ops.embedding(np.array([3, 3, 3]), table)[1](np.ones((3, 12)))
    assert (table.grad[3] == 3).all()


def test_squared_error_is_a_mean_and_refuses_to_broadcast():
    assert ops.squared_error(np.array([1.0, 5]), np.array([2.0, 2]))[0] == 5
    with pytest.raises(ValueError, match="shape"):
        ops.squared_error(np.zeros((4, 1)), np.zeros(4))


def test_dropout_keeps_its_share_and_masks_are_independent():
    a, b = (ops.Noise(0.3, dropout_keys(0, step, 500)).keep(500) for step in (0, 1))
    assert abs(a.mean() - 0.7) < 0.005
    for x, y in (a, b), (a[1:], a[:-1]), (a[:, 1:], a[:, :-1]):
        assert abs(np.corrcoef(x.ravel(), y.ravel())[0, 1]) < 0.01
    dropped, _ = ops.dropout(np.ones((500, 500)), ops.Noise(0.3, dropout_keys(0, 0, 500)))
    assert_close(dropped, a / 0.7, 1e-12)


@pytest.mark.parametrize("case", list(all_cases()), ids=lambda case: case.name)
def test_float32_stays_float32(case):
    call = Call(case.function, case.args, np.float32)
    y, _ = call.forward()
    assert {x.dtype for x in [y, *call.gradients(y).values()]} == {np.dtype(np.float32)}
