"""One suite for the executed PTX (pytest -m ptx) and for a real GPU (pytest -m gpu)."""

import json
from dataclasses import replace

import numpy as np
import pytest

import minibert
from minibert import MinibertError, Parameter, ops
from minibert.architectures.architecture import as_architecture
from minibert.backends import backend_named, place, to_host
from minibert.cli import main
from minibert.gradcheck.cases import Case, Sizes
from minibert.gradcheck.conformance import check_case
from minibert.gradcheck.model_cases import CONFIG, TOKENIZER, all_states, wide_model
from minibert.views import move
from minibert_kernels.cuda import ladders
from minibert_kernels.cuda.ladders import tensor_cores
from tests.helpers import TASKS, assert_close, small_pretrained, tuned
from tests.kernels.shared import EVERY_LOSS, EVERY_RUNG, assert_rung_conforms, losses, train

PRECISIONS = pytest.mark.parametrize(
    ("precision", "tolerance"), [("float32", 1e-4), ("float16", 1e-2)]
)
pytestmark = pytest.mark.usefixtures("device")


@PRECISIONS
def test_conformance(precision, tolerance):
    with minibert.use("cuda", precision=precision):
        reports = list(minibert.check_kernels("cuda"))
    assert [report for report in reports if not report.error <= tolerance] == []


@EVERY_RUNG
def test_rungs(operation, rung):
    assert_rung_conforms(
        operation, rung, Sizes((67, 1, 33), heads=2, head_size=7, wide=70, spread=20)
    )


@EVERY_RUNG
def test_rungs_on_the_devices_own_arrays(operation, rung):
    assert_rung_conforms(operation, rung, Sizes((3, 5), heads=2, head_size=7, wide=9), "cuda")


def test_flash_attention_at_berts_head_size():
    assert_rung_conforms("attention", "flash", Sizes((40, 2), heads=2, head_size=64))


@PRECISIONS
@EVERY_LOSS
def test_training_follows_the_reference(task, precision, tolerance, tmp_path):
    wanted = losses(train(task, tmp_path, 4))
    with minibert.use("cuda", precision=precision):
        assert_close(losses(train(task, tmp_path, 4, accumulate=2)), wanted, tolerance)


def test_training_through_the_top_rungs(tmp_path):
    wanted = losses(train("pretrain", tmp_path, 2))
    with minibert.use(matmul=ladders.matmul_registers, attention=ladders.attention_flash):
        assert_close(losses(train("pretrain", tmp_path, 2)), wanted, 1e-4)


@pytest.mark.parametrize("rung", tensor_cores.RUNGS.values())
def test_the_tensor_rungs_round_to_float16(rung):
    a, b, dc = np.random.default_rng(0).standard_normal((3, 2, 131, 131), np.float32)
    (c, backward), rounded = rung(a, b), lambda x: x.astype(np.float16).astype(np.float32)
    assert_close(c, rounded(a) @ rounded(b), 2e-4)  # unrounded, it would be 1e-2 away
    assert_close(backward(dc)[1], rounded(a).mT @ rounded(dc), 2e-4)


@pytest.mark.parametrize("task", TASKS)
def test_each_task_predicts_and_saves(task, folder, tmp_path):
    wanted = tuned(task, folder, 1, frozen=task == "tag").model
    with minibert.use("auto") as backend:
        result = tuned(task, folder, 1, frozen=task == "tag")
        minibert.save(result.model, tmp_path)
        assert minibert.evaluate(tmp_path, "sample").items() <= result.metrics.items()
    assert backend == "cuda"
    a, b = (minibert.embed(model, "fog") for model in (tmp_path, wanted))
    assert_close(a, b, 1e-2)


def test_inference_commands_and_attention_weights(folder, model, capsys):
    batch, records = (
        minibert.Batch.pack([model.tokenizer.encode(t) for t in ("a b", "c")]),
        ([], []),
    )
    model.hidden_states(batch, records[0])
    wanted = minibert.fill_mask(model, "a [MASK]")[0][0], minibert.embed(model, "a")
    with minibert.use("cuda"):
        with pytest.raises(MinibertError, match=r"model\.to\('cuda'\)"):
            model.encode(batch)
        model.to("cuda").hidden_states(batch, records[1])
        assert_close(to_host(records[1][1]), records[0][1], 1e-5)
        assert_close(minibert.embed(minibert.load(folder, backend="cuda"), "a"), wanted[1], 1e-4)
    with pytest.raises(SystemExit, match="0"):
        main(["fill-mask", "a [MASK]", "--model", str(folder), "--precision", "float16", "--json"])
    best = json.loads(capsys.readouterr().out)[0][0]
    assert best["probability"] == pytest.approx(wanted[0]["probability"], rel=1e-2)


def test_an_overflow_skips_the_step_and_halves_the_scale(model):
    with minibert.use("cuda", precision="float16"):
        optimizer = minibert.AdamW(model.to("cuda").parameters)
        before, scale = to_host(model.parameters.flat.value), optimizer.loss_scale
        model.parameters["pooler.dense.bias"].grad = np.inf
        optimizer.step(0.1)
    assert optimizer.loss_scale == scale / 2
    assert_close(to_host(model.parameters.flat.value), before, 0)
    assert not to_host(model.parameters.flat.grad).any()


def test_a_mixed_run_resumes_exactly_with_its_loss_scale(tmp_path, monkeypatch):
    monkeypatch.setattr("minibert.training.run_folder.RunFolder.finish", lambda *_: None)
    monkeypatch.setattr("minibert.training.guard.FIRST_LOSS_SCALE", 2.0**19)  # so that it overflows
    record = minibert.training.run_folder.RunFolder.record

    def stop_after_three(self, **entry):
        if entry["step"] == 4:
            raise KeyboardInterrupt
        record(self, **entry)

    with minibert.use("cuda", precision="float16"):
        whole = train("classify", tmp_path, 9)
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr("minibert.training.run_folder.RunFolder.record", stop_after_three)
            train("classify", tmp_path, 9, output=tmp_path / "run", save_every=1)
        resumed = train("classify", tmp_path, 9, output=tmp_path / "run", resume=True)
    assert "grad_norm" not in whole.history[0] and "grad_norm" in whole.history[-1]
    assert_close(*(to_host(run.model.parameters.flat.value) for run in (whole, resumed)), 0)


def test_an_edit_takes_effect_and_a_nan_stays():
    x, weight, bias = (
        np.ones((2, 3), "f"),
        Parameter(np.ones((4, 3), "f")),
        Parameter(np.zeros(4, "f")),
    )
    with minibert.use("cuda", precision="mixed"):
        move(weight, place), move(bias, place)
        for wanted in 3, 6:
            assert (to_host(ops.linear(place(x), weight, bias)[0]) == wanted).all()
            with weight.edit() as value:
                value += 1
        x[0, 1] = np.nan
        assert np.isnan(to_host(ops.softmax(place(x))[0])[0]).all()
        assert np.isnan(to_host(ops.attention(place(x), np.array([2]), 1)[0])).all()


def fusable(architecture="bert", **sizes):
    """The smallest that the fused encoder takes."""
    size = replace(CONFIG, **{"hidden_size": 32, "feed_forward_size": 24} | sizes)
    return wide_model({}, 0, as_architecture(architecture), size)


def small_batch(keys=True):
    encodings = [TOKENIZER.encode(text) for text in ("a b c d e", "f")]
    return minibert.Batch.pack(encodings, minibert.dropout_keys(0, 0, 2) if keys else None)


@pytest.fixture
def fused_calls(monkeypatch):
    from minibert_kernels.cuda import encoder

    with minibert.use("cuda", precision="float16"):
        calls, stack = [], encoder._Stack
        monkeypatch.setattr(encoder, "_Stack", lambda *args: calls.append(1) or stack(*args))
        yield calls


@pytest.mark.parametrize(
    ("architecture", "sizes", "is_fused"),
    [
        ("albert", {}, True),  # whose layers share their weights
        ("roberta", {"attention_dropout": 0}, True),
        ("bert", {"activation": "gelu_tanh", "dropout": 0}, True),
        ("bert", {"activation": "relu"}, False),
        ("bert", {"feed_forward_size": 12}, False),
        ("gpt", {}, False),
    ],
)
def test_the_fused_encoder_takes_only_what_it_computes(architecture, sizes, is_fused, fused_calls):
    model = fusable(architecture, **sizes)
    report = check_case(Case("states", all_states, (model, small_batch())), "cuda")
    assert report and bool(fused_calls) == is_fused, report


def test_a_loss_may_read_any_of_the_fused_states(fused_calls):
    def middle(model, batch):
        states, backward = model.hidden_states(batch)
        return states[1], lambda dy: backward({1: dy})

    report = check_case(Case("middle", middle, (fusable(), small_batch())), "cuda")
    assert report and fused_calls, report


def test_the_fused_encoder_steps_aside_for_a_replacement(fused_calls):
    model, seen = fusable().to("cuda"), []
    with minibert.use(gelu=lambda x: seen.append(x.dtype) or NotImplemented):
        model.encode(small_batch())
    assert seen == [np.float32] * 2 and not fused_calls


def test_a_write_to_a_weight_is_never_missed(fused_calls):
    model, batch = fusable().to("cuda"), small_batch(keys=False)
    before = to_host(model.encode(batch)[0])
    model.parameters["encoder.layer.1.output.dense.weight"].value[...] = 0  # CuPy cannot refuse it
    after = to_host(model.encode(batch)[0])
    with minibert.use("numpy"):
        assert_close(after, model.to("numpy").encode(batch)[0], 1e-2)
    assert np.abs(after - before).max() > 0.05 and fused_calls


def test_a_reloaded_regression_model_runs_whatever_its_alignment(fused_calls, tmp_path):
    minibert.save(tuned("regress", small_pretrained(hidden_size=32), 1).model, tmp_path)
    fused_calls.clear()
    ours = minibert.predict(minibert.load(tmp_path, backend="cuda"), "fog")
    with minibert.use("numpy"):
        assert ours[0] == pytest.approx(minibert.predict(tmp_path, "fog")[0], abs=1e-2)
    assert fused_calls


@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_a_view_that_starts_anywhere_is_no_harm(precision):
    qkv, lengths = np.random.default_rng(0).standard_normal(1 + 5 * 48, np.float32), np.array([5])
    with minibert.use("cuda", precision=precision):
        ours, _ = ops.attention(place(qkv)[1:].reshape(5, 48), lengths, 1)
    assert_close(to_host(ours), ops.attention(qkv[1:].reshape(5, 48), lengths, 1)[0], 1e-2)


def test_each_rung_can_be_timed():
    timings = backend_named("cuda").time_rungs(size=32, rounds=1)
    assert len(timings) == 13 and all(timing["seconds"] > 0 for timing in timings)
