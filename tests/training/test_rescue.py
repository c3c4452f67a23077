"""One folder has one writer, and nothing after the last step loses the weights."""

import errno
import json
import signal
import tempfile

import numpy as np
import pytest

import minibert
from minibert import MinibertError, Settings
from minibert.checkpoints import tensors
from minibert.training.run_folder import RunFolder
from tests.helpers import assert_close, tuned

pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    return tmp_path / "tmp"


def assert_is_trained(saved, start):
    got = saved if isinstance(saved, minibert.Model) else minibert.load(saved)
    for name, parameter in tuned("classify", start).model.parameters.items():
        assert_close(got.parameters[name].value, parameter.value, 0)


def test_a_folder_in_use_refuses_a_run_and_a_save(model, tmp_path):
    early = RunFolder(tmp_path, Settings())
    with RunFolder(tmp_path, Settings()):
        with pytest.raises(MinibertError, match="in use"):
            tuned("classify", model, output=tmp_path)
        with pytest.raises(MinibertError, match="in use"):
            minibert.save(model, tmp_path)
    assert not list(tmp_path.iterdir())
    minibert.save(model, tmp_path)
    with pytest.raises(MinibertError, match="already holds a model"), early:
        pass


@pytest.mark.parametrize(
    ("number", "error"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)]
)
def test_a_signal_waits_for_the_final_save(model, tmp_path, monkeypatch, number, error):
    save_file = tensors.save_file

    def impatiently(*args, **options):
        for _ in range(3):
            signal.raise_signal(number)
        save_file(*args, **options)

    monkeypatch.setattr(tensors, "save_file", impatiently)
    with pytest.raises(error):
        tuned("classify", model, output=tmp_path)
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    monkeypatch.undo()
    assert_is_trained(tmp_path, model)


def test_sigterm_in_the_middle_leaves_a_checkpoint(model, tmp_path):
    def terminate(x):
        signal.raise_signal(signal.SIGTERM)
        return NotImplemented

    with minibert.use(tanh=terminate), pytest.raises(SystemExit, match="143"):
        tuned("classify", model, output=tmp_path)
    assert minibert.load(tmp_path / "checkpoint").purpose.task == "classify"


@pytest.mark.parametrize("full", ["out", ""], ids=["the output's disk", "every disk"])
def test_a_failed_save_keeps_the_model(model, tmp_path, elsewhere, monkeypatch, capsys, full):
    save_file = tensors.save_file

    def fill_the_disk(arrays, path, metadata):
        if path.is_relative_to(tmp_path / full):
            raise OSError(errno.ENOSPC, "No space left on device")
        save_file(arrays, path, metadata)

    monkeypatch.setattr(tensors, "save_file", fill_the_disk)
    with pytest.raises(MinibertError, match="No space left") as caught:
        tuned("classify", model, output=tmp_path / "out")
    [rescued] = elsewhere.iterdir()
    assert_is_trained(rescued if full else caught.value.model, model)
    assert (str(rescued) in capsys.readouterr().err) == bool(full)


@pytest.mark.parametrize("output", ["out", None])
@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_failed_scoring_keeps_the_model(model, tmp_path, elsewhere, output, error):
    def fail(*_):
        raise error

    with pytest.MonkeyPatch.context() as patch, pytest.raises(error):
        patch.setattr("minibert.workflows.finetune.scores_and_figures", fail)
        tuned("classify", model, output=output and tmp_path / output)
    assert_is_trained(tmp_path / output if output else next(elsewhere.iterdir()), model)


def test_odd_scores_and_failed_figures_do_not_end_a_run(model, tmp_path, monkeypatch, capsys):
    scores = {"each": np.float32([0.5, np.nan]), "by class": {np.int64(1): np.int64(2)}}
    monkeypatch.setattr("minibert.workflows.tasks.classify.Classify.score", lambda *_: scores)
    monkeypatch.setattr("minibert.plots.save", lambda *_: 1 / 0)
    tuned("classify", model, output=tmp_path)
    results = json.loads((tmp_path / "results.json").read_bytes())
    assert (results["each"], results["by class"]) == ([0.5, None], {"1": 2})
    assert capsys.readouterr().err.count("A figure was left out") == 2


def test_a_damaged_log_does_not_stop_a_resume(model, tmp_path):
    def run(resume):
        settings = Settings(steps=3, save_every=2, resume=resume)
        return minibert.finetune("tag", "sample", model=model, output=tmp_path, settings=settings)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(RunFolder, "finish", lambda *_: 1 / 0)
        run(resume=False)
    first, second, _ = (tmp_path / "metrics.jsonl").read_bytes().splitlines(keepends=True)
    (tmp_path / "metrics.jsonl").write_bytes(first + b"\xff[\n7\n" + bytes(9) + second + b'{"st')
    assert [entry["step"] for entry in run(resume=True).history] == [1, 2, 3]
