"""What nobody reads is not computed, or not kept, and no answer changes."""

import numpy as np
import pytest

import minibert
from minibert import ops
from minibert.architectures.unread import dropping_unread_states
from minibert.workflows.tasks.task import batch_of, infer
from minibert_kernels.cpu import products
from tests.helpers import assert_close, items_for, small_relative, tuned


@pytest.fixture
def rows_multiplied(monkeypatch):
    rows, project = [], products.FLOAT32.project
    monkeypatch.setattr(
        products.FLOAT32, "project", lambda x, *rest: rows.append(len(x)) or project(x, *rest)
    )
    return rows


def loss_and_gradients(backend, model, task, items):
    model.parameters.flat.grad = 0
    with minibert.use(backend):
        loss, backward = task.training_loss(
            model, items, keys=minibert.dropout_keys(0, 0, len(items))
        )
    backward(1.0)
    return np.append(model.parameters.flat.grad, loss)


@pytest.mark.parametrize(
    ("architecture", "name", "skips"),
    [
        ("bert", "classify", True),
        ("bert", "choose", True),
        ("roberta", "regress", True),
        ("bert", "tag", False),
        ("albert", "classify", False),  # whose last layer's weights are also its first's
        ("gpt", "classify", False),  # which reads the last token
    ],
)
def test_the_last_layer_multiplies_only_the_heads_rows(architecture, name, skips, rows_multiplied):
    model = tuned(name, small_relative(architecture)).model
    task, items = items_for(model)
    wanted, got = (loss_and_gradients(b, model, task, items) for b in ("numpy", "cpu"))
    assert_close(got, wanted, 1e-5 * np.abs(wanted).max())
    tokens = len(batch_of(items).ids)
    assert rows_multiplied.count(tokens) == 5 if skips else rows_multiplied.count(tokens) >= 8


def test_a_pooler_that_was_changed_to_read_every_row_gets_them(model, monkeypatch):
    def mean_pooler(hidden, batch, dense, config):
        return ops.mean_rows.mean_rows(hidden, batch.lengths)

    monkeypatch.setattr("minibert.tasks.classify.pooler", mean_pooler)
    model = tuned("classify", model).model
    task, items = items_for(model)
    wanted = infer(task, model, items)
    with minibert.use("cpu"):
        assert_close(infer(task, model, items), wanted, 1e-5)


def test_a_replacement_sees_every_row(model):
    def norm(x, *rest):
        seen.append(bool(np.abs(x).max(axis=1).all()))
        return ops.add_and_norm(x, *rest)

    model, seen = tuned("classify", model).model, []
    with minibert.use("cpu", add_and_norm=norm):
        minibert.predict(model, "a ferry in the fog")
    assert seen == [True] * 4


def test_only_the_states_that_are_read_are_kept(model):
    batch = minibert.Batch.pack([model.tokenizer.encode("a ferry in the fog")], inference=True)
    wanted, _ = model.hidden_states(batch)
    for read, empty in ([-1], True), ([1], False), ([1 - len(wanted)], False):
        with dropping_unread_states(model, read):
            states, _ = model.hidden_states(batch)
        assert (states[1].size == 0) == empty
        for index in *read, -1:
            assert_close(states[index], wanted[index], 0)
