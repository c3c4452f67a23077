"""A run's length in tokens or minutes, its held-out scores as it goes, and its best weights."""

import itertools
import json
import signal
from dataclasses import replace

import numpy as np
import pytest

import minibert
from minibert import MinibertError, Settings
from minibert.training import length
from minibert.training.watching import merit
from tests.helpers import TASKS, assert_close, small_relative, tuned

pytestmark = pytest.mark.usefixtures("no_figures")
SETTINGS = Settings(batch_size=8, lr=1e-2, max_length=24)


def run(model, task="classify", output=None, callback=None, **changes):
    options = {"model": model, "output": output, "callback": callback}
    options["settings"] = replace(SETTINGS, **changes)
    if task == "pretrain":
        return minibert.pretrain("sample", **options)
    return minibert.finetune(task, "sample", dev="sample", **options)


def weights(result):
    return result.model.parameters.flat.value


def ctrl_c_at(step):
    return lambda entry, model: entry["step"] == step and signal.raise_signal(signal.SIGINT)


def clock(monkeypatch, seconds_a_step):
    ticks = itertools.count(0, seconds_a_step)
    monkeypatch.setattr(length, "time", type("Clock", (), {"perf_counter": ticks.__next__}))


@pytest.mark.parametrize("task", ["pretrain", "choose"])
def test_a_run_reads_as_many_tokens_as_were_asked(model, task):
    read = [entry["tokens"] for entry in run(model, task, tokens=6000).history]
    assert abs(sum(read) - 6000) < 1.5 * max(read) < 1500


def test_there_is_one_way_to_say_how_long():
    for a, b in itertools.combinations(["epochs", "steps", "tokens", "minutes"], 2):
        with pytest.raises(MinibertError, match=f"Give --{a} or --{b}, not both"):
            Settings(**{a: 1, b: 1})


def test_minutes_become_steps_once_and_the_trial_leaves_no_trace(model, tmp_path, monkeypatch):
    clock(monkeypatch, 10)
    with pytest.raises(KeyboardInterrupt):
        run(model, output=tmp_path, callback=ctrl_c_at(2), minutes=1, optimizer="muon")
    clock(monkeypatch, 3)  # it goes on, on a faster machine
    resumed = run(model, output=tmp_path, minutes=1, optimizer="muon", resume=True)
    assert len(resumed.history) == 6
    assert_close(weights(resumed), weights(run(model, steps=6, optimizer="muon")), 0)


@pytest.mark.parametrize("task", ["pretrain", *TASKS])
def test_looking_changes_nothing_and_the_last_look_is_the_result(model, task, tmp_path, capsys):
    seen = []
    watched = run(model, task, tmp_path, lambda entry, _: seen.append(entry), steps=5, eval_every=2)
    assert_close(weights(watched), weights(run(model, task, steps=5)), 0)
    assert [entry["step"] for entry in seen] == [1, 2, 3, 4, 5]
    assert [entry["step"] for entry in seen if entry.get("guesses")] == [2, 4, 5]
    last = json.loads((tmp_path / "metrics.jsonl").read_bytes().splitlines()[-1])
    scores = {name[5:]: x for name, x in last.items() if name.startswith("eval_")}
    assert scores and scores.items() <= watched.metrics.items()
    printed = capsys.readouterr().err
    assert f"Step 4: {next(iter(scores))} " in printed and seen[-1]["guesses"][0] in printed


@pytest.mark.parametrize("architecture", ["gpt", "elmo", "word2vec", "albert", "modernbert"])
def test_every_relative_shows_its_guesses(architecture):
    seen, model = [], small_relative(architecture)
    run(model, "pretrain", callback=lambda entry, _: seen.append(entry), steps=1, eval_every=1)
    assert seen[0]["guesses"] and all(line.count("%") == 3 for line in seen[0]["guesses"])


def spoil_after(step):
    def callback(entry, model):
        if entry["step"] == step:
            with model.parameters.flat.edit() as values:
                values += np.random.default_rng(0).standard_normal(values.shape)

    return callback


def test_the_best_weights_are_saved_even_across_a_resume(model, tmp_path):
    flags, copies = {"steps": 8, "eval_every": 2, "keep_best": True}, {}

    def callback(entry, model):
        copies[entry["step"]] = minibert.embed(model, "The ferry left.")
        spoil_after(4)(entry, model)
        ctrl_c_at(5)(entry, model)

    with pytest.raises(KeyboardInterrupt):
        run(model, "pretrain", tmp_path, callback, **flags)
    with pytest.raises(MinibertError, match="--eval-every was 2 and is now 3"):
        run(model, "pretrain", tmp_path, resume=True, **flags | {"eval_every": 3})
    result = run(model, "pretrain", tmp_path, resume=True, **flags)
    losses = {e["step"]: e["eval_masked_loss"] for e in result.history if e["step"] % 2 == 0}
    best = min(losses, key=losses.get)
    assert result.metrics["best_step"] == best <= 4
    assert result.metrics["masked_loss"] == losses[best]
    assert_close(minibert.embed(tmp_path, "The ferry left."), copies[best], 0)


def test_keep_best_alone_looks_ten_times_and_entities_go_by_f1(model):
    result = run(model, "tag", callback=spoil_after(37), steps=40, keep_best=True)
    scores = [entry["eval_f1"] for entry in result.history if "eval_f1" in entry]
    assert len(scores) == 10
    assert result.metrics["f1"] == max(scores) > scores[-1]


def test_an_undefined_score_is_never_the_best():
    assert merit({"pearson": None, "mse": 0.1}) is None
    assert [merit({"mse": 2.0}), merit({"f1": 0.5, "loss": 3.0})] == [-2, 0.5]


def test_with_nothing_held_out_there_is_nothing_to_watch(model):
    with pytest.raises(MinibertError, match="need held-out examples; give --dev"):
        minibert.finetune("classify", "sample", model=model, settings=Settings(keep_best=True))


def test_distill_and_multitask_are_watched_too(model):
    settings = replace(SETTINGS, steps=2, eval_every=1, keep_best=True)
    teacher = tuned("classify", model).model
    student = minibert.distill(teacher, "sample", dev="sample", settings=settings)
    assert student.metrics["accuracy"] == max(e["eval_accuracy"] for e in student.history)
    tasks = {name: (name, "sample", "sample") for name in ("classify", "choose")}
    results = minibert.multitask(tasks, model=model, settings=settings)
    mean = np.mean([result.metrics["accuracy"] for result in results.values()])
    assert_close(mean, max(e["eval_mean score"] for e in results["choose"].history), 1e-12)
