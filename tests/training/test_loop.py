import json
from dataclasses import asdict, replace

import numpy as np
import pytest

import minibert
from minibert import MinibertError, Settings
from minibert.parameters import Parameters
from minibert.swapping import REFERENCES
from tests.helpers import TASKS, assert_close, tuned


def run(task, model, settings, **options):
    if task == "pretrain":
        return minibert.pretrain("sample", model=model, settings=settings, **options)
    return minibert.finetune(task, "sample", model=model, settings=settings, **options)


@pytest.mark.parametrize("task", [*TASKS, "pretrain"])
def test_accumulation_gives_the_update_of_the_whole_batch(task, folder, monkeypatch):
    model = minibert.load(folder, dtype=np.float64)
    settings = Settings(steps=3, batch_size=7, lr=1e-2, dropout=0.2, max_length=40)
    whole, *others = (run(task, model, replace(settings, accumulate=n)) for n in (1, 3, 20))
    for parts in others:
        assert_close(parts.model.parameters.flat.value, whole.model.parameters.flat.value, 1e-9)
        assert_close(parts.history[-1]["loss"], whole.history[-1]["loss"], 1e-10)


def test_the_first_adamw_step_by_hand():
    parameters = Parameters({"w": (1, 2), "b": (1,), "frozen": (1,)}, np.float64)
    with parameters.flat.edit() as values:
        values[:] = 1
    parameters.flat.grad = [3, 0, -4, 100]
    optimizer = minibert.AdamW(parameters, weight_decay=0.5, rate_of=lambda n: n != "frozen")
    assert optimizer.step(0.1) == 5
    assert_close(parameters.flat.value, [1 - 0.1 - 0.05, 1 - 0.05, 1 + 0.1, 1], 1e-6)
    mean = optimizer._guard.optimizer.mean
    assert_close(mean, [0.06, 0, -0.08, 0], 1e-6)  # of the clipped gradient
    assert not parameters.flat.grad.any()


def test_a_run_leaves_its_metrics_and_plots(model, tmp_path):
    result = tuned("classify", model, output=tmp_path)
    lines = (tmp_path / "metrics.jsonl").read_bytes().splitlines()
    assert list(map(json.loads, lines)) == result.history
    assert json.loads((tmp_path / "results.json").read_bytes()) == result.metrics
    assert {path.name for path in tmp_path.glob("*.png")} == {"loss.png", "confusion.png"}
    with pytest.raises(MinibertError, match="already holds a model"):
        tuned("classify", model, output=tmp_path)


@pytest.mark.parametrize("backend", ["numpy", "cpu"])
def test_a_non_finite_loss_or_gradient_stops_before_the_update(model, backend):
    def no_update(*_):
        pytest.fail("the weights were updated")

    def broken_tanh(x):
        return REFERENCES["tanh"](x)[0], lambda dy: dy * np.inf

    with minibert.use(backend, adamw_update=no_update):
        said = r"step 1, before its update: the gradient is not finite in 'pooler\.dense\.bias'"
        with minibert.use(tanh=broken_tanh), pytest.raises(MinibertError, match=said):
            tuned("classify", model)
        with model.parameters["encoder.layer.1.output.dense.bias"].edit() as bias:
            bias[0] = np.nan
        with pytest.raises(MinibertError, match=r"loss is not finite.*layer\.1\.output"):
            tuned("classify", model)


def test_a_run_that_cannot_fit_says_so(model, monkeypatch):
    for module in "memory", "training.budget":
        monkeypatch.setattr(f"minibert.{module}.memory_limit", lambda: 2_000_000)
    with pytest.raises(MinibertError, match=r"--accumulate \d+"):
        run("qa", model, Settings(steps=1))
    assert run("qa", model, Settings(steps=1, accumulate=8)).history
    with pytest.raises(MinibertError, match="smaller model"):
        minibert.pretrain("sample", size="large")


@pytest.mark.parametrize(
    "bad", [{"lr": float("nan")}, {"steps": 0}, {"warmup": 100}, {"epochs": 1, "steps": 1}]
)
def test_bad_settings(bad):
    with pytest.raises(MinibertError, match=f"--{next(iter(bad))}"):
        Settings(**bad)


def test_only_divergence_after_an_update_is_blamed_on_the_rate(model):
    def refuse(x):
        raise MinibertError("No such colour.")

    with pytest.raises(MinibertError, match=r"step [2-4].*try a lower --lr"):
        run("classify", model, Settings(steps=4, lr=1e30))
    with minibert.use(tanh=refuse), pytest.raises(MinibertError, match=r"No such colour\.$"):
        tuned("classify", model)


def test_a_frozen_encoder_needs_no_room_for_adams_averages(model, monkeypatch):
    room = 3 * model.parameters.flat.value.nbytes
    monkeypatch.setattr("minibert.training.budget.memory_limit", lambda: room)
    with pytest.raises(MinibertError, match="smaller model"):
        tuned("classify", model)
    assert tuned("classify", model, frozen=True).history


@pytest.mark.parametrize(("first", "later"), [(1, 1), (64, 128), (2**16, 2**16)])
def test_a_loss_scale_doubles_after_two_thousand_updates(first, later):
    optimizer = minibert.AdamW(Parameters({"w": (1,)}))
    optimizer.loss_scale, optimizer._guard.optimizer.updates = first, 1998
    assert [(optimizer.step(0.1), optimizer.loss_scale)[1] for _ in range(3)] == [
        first,
        later,
        later,
    ]


def test_numpys_numbers_are_numbers():
    settings = Settings(steps=np.int32(3), lr=np.float32(0.5), resume=np.False_)
    assert json.dumps(asdict(settings)) == json.dumps(asdict(Settings(steps=3, lr=0.5)))
    config = minibert.Config(layers=np.uint8(1), dropout=np.float32(0.25))
    assert json.dumps(asdict(config)) == json.dumps(asdict(minibert.Config(layers=1, dropout=0.25)))
