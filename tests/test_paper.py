"""The experiments in benchmarks/paper compare what they say that they do."""

import importlib
import sys

import numpy as np
import pytest

import minibert
from minibert.workflows.tasks.task import TASKS
from tests.helpers import ROOT, assert_close, sample_tokenizer


@pytest.fixture
def script(monkeypatch, own_architectures):
    """Imports one, and forgets it and all that it registered afterwards."""
    folder, log = ROOT / "benchmarks/paper", minibert.messages.log
    monkeypatch.syspath_prepend(folder)
    tasks, level = dict(TASKS), log.level
    yield importlib.import_module
    log.setLevel(level)
    for name in TASKS.keys() - tasks.keys():
        del TASKS[name]
    for path in folder.glob("*.py"):
        sys.modules.pop(path.stem, None)


def test_the_left_to_right_twin_guesses_from_the_left_alone_and_has_right_gradients(script):
    architecture, tokenizer = script("variants").LEFTWARD, sample_tokenizer()
    sizes = {"hidden_size": 4, "layers": 2, "heads": 1, "feed_forward_size": 4, "segments": 0}
    config = architecture.config(vocab_size=len(tokenizer), window=2, **sizes)
    head = architecture.pretraining.head_shapes(config)
    model = minibert.Model.create(config, tokenizer, head, architecture=architecture, dtype=float)
    with model.parameters.flat.edit() as values:
        values += 0.5 * np.random.default_rng(0).standard_normal(values.shape)

    def guess(ids, inference=True):
        batch = minibert.Batch(ids, 0 * ids, np.array([len(ids)]), inference=inference)
        return architecture.pretraining.guess(model, batch, np.array([4]))

    ids = np.arange(10, 18)
    logits, backward = guess(ids, inference=False)
    moves = [abs(guess(ids + 9 * (np.arange(8) == at))[0] - logits).max() > 1e-9 for at in range(8)]
    assert moves == [True] * 4 + [False] * 4

    rng = np.random.default_rng(1)
    dlogits, step = rng.standard_normal(logits.shape), 1e-7 * rng.standard_normal(values.shape)
    backward(dlogits)
    with model.parameters.flat.edit() as values:
        values += step
    change = ((guess(ids)[0] - logits) * dlogits).sum()
    assert_close(change / (model.parameters.flat.grad @ step), 1, 1e-3)


def test_a_word_is_tagged_at_its_last_piece(script):
    tokenizer = minibert.Tokenizer(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "##b", "."])
    example = minibert.Example(words=["abb", "a", "a.a"], label=["X", "Y", "X"])
    (item,) = script("tuning").TagAtLastPiece(["X", "Y"]).prepare(example, tokenizer, 32)
    assert item.target.rows == [3, 4, 7]


def test_a_search_goes_on_until_both_neighbours_are_worse(script, monkeypatch):
    comparing, best = script("comparing"), {"up": 8.0, "down": 0.25, "there": 1.0}
    monkeypatch.setattr(comparing, "measure", lambda f, calls: [f(*call) for call in calls])

    def merit(side, value):
        return -abs(np.log(value / best[side]))

    starts = dict.fromkeys(best, 1.0)
    assert comparing.best_values(merit, lambda *call: call, starts, float, factor=2) == best
