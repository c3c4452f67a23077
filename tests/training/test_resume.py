import errno
import json
import signal
import subprocess
import sys
from dataclasses import replace

import pytest

import minibert
from minibert import MinibertError, Settings
from minibert.training.run_folder import RunFolder

# 48 examples, so an epoch is 3 steps.
SETTINGS = Settings(epochs=3, batch_size=20, lr=1e-2, max_length=24)
KILLED = """
import os, sys
from minibert.cli import main
from minibert.checkpoints import tensors
save_file, saves = tensors.save_file, []
def die_while_saving(arrays, path, metadata):
    saves.append(path)
    if len(saves) > int(sys.argv[1]):
        path.write_bytes(b"half a file")
        os._exit(9)
    save_file(arrays, path, metadata)
tensors.save_file = die_while_saving
main(sys.argv[2:])
"""


def finetune(model, output, data="sample", **changes):
    settings = replace(SETTINGS, **changes)
    return minibert.finetune("classify", data, model=model, output=output, settings=settings)


def weights(folder):
    return (folder / "model.safetensors").read_bytes()


def steps_logged(folder):
    return [json.loads(x)["step"] for x in (folder / "metrics.jsonl").read_bytes().splitlines()]


def interrupt_at(step, monkeypatch):
    record = RunFolder.record

    def record_then_interrupt(self, **entry):
        record(self, **entry)
        if entry["step"] == step:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(RunFolder, "record", record_then_interrupt)


@pytest.mark.parametrize("backend", ["numpy", "cpu"])
@pytest.mark.parametrize("saves", [3, 4, 9], ids=["at an epoch's end", "mid-epoch", "at the end"])
def test_a_killed_run_resumes_bit_for_bit(folder, tmp_path, backend, saves):
    flags = f"--epochs 3 --batch-size 20 --lr 1e-2 --max-length 24 --backend {backend}"
    command = f"{saves} finetune classify --train sample --save-every 1 {flags}".split()
    places = ["--model", folder, "--output", tmp_path / "b"]
    assert subprocess.run([sys.executable, "-c", KILLED, *command, *places]).returncode == 9
    assert minibert.predict(tmp_path / "b/checkpoint", "a checkpoint is a model too")
    with minibert.use(backend):
        finetune(folder, tmp_path / "a")
        finetune(folder, tmp_path / "b", resume=True)
    assert weights(tmp_path / "a") == weights(tmp_path / "b")
    assert steps_logged(tmp_path / "b") == list(range(1, 10))
    assert {p.name for p in (tmp_path / "b").iterdir()} == {
        p.name for p in (tmp_path / "a").iterdir()
    }


def test_ctrl_c_saves_and_pretraining_resumes_bit_for_bit(folder, tmp_path, monkeypatch):
    minibert.pretrain("sample", model=folder, output=tmp_path / "a", settings=SETTINGS)
    interrupt_at(2, monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        minibert.pretrain("sample", model=folder, output=tmp_path / "b", settings=SETTINGS)
    again = replace(SETTINGS, resume=True)
    minibert.pretrain("sample", model=folder, output=tmp_path / "b", settings=again)
    assert weights(tmp_path / "a") == weights(tmp_path / "b")


def test_a_different_run_is_refused_and_a_full_disk_loses_nothing(folder, tmp_path, monkeypatch):
    interrupt_at(2, monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        finetune(folder, tmp_path)
    saved = weights(tmp_path / "checkpoint")
    with pytest.raises(MinibertError, match="add --resume"):
        finetune(folder, tmp_path)
    with pytest.raises(MinibertError, match=r"--lr was 0\.01 and is now 0\.5"):
        finetune(folder, tmp_path, resume=True, lr=0.5)
    with pytest.raises(MinibertError, match="the training data was 48 items"):
        finetune(folder, tmp_path, minibert.read_data("classify", "sample", "dev"), resume=True)

    def fill_the_disk(tensors, path, metadata):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("minibert.checkpoints.tensors.save_file", fill_the_disk)
    with pytest.raises(MinibertError, match="No space left"):
        finetune(folder, tmp_path, resume=True, save_every=1)
    assert weights(tmp_path / "checkpoint") == saved
    assert not list(tmp_path.rglob("*.partial"))


def test_a_run_leaves_the_users_files_and_does_not_read_its_own(folder, tmp_path, monkeypatch):
    (tmp_path / "out/checkpoint").mkdir(parents=True)
    (tmp_path / "out/checkpoint/.notes").write_bytes(b"mine")
    (tmp_path / "a.txt").write_bytes(b"The mill turns.\n\n" * 30)
    options = {"model": folder, "output": tmp_path / "out"}
    interrupt_at(2, monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        minibert.pretrain(tmp_path, settings=SETTINGS, **options)
    minibert.pretrain(tmp_path, settings=replace(SETTINGS, resume=True), **options)
    assert [path.name for path in (tmp_path / "out/checkpoint").iterdir()] == [".notes"]


def test_a_regression_on_large_numbers_resumes_bit_for_bit(folder, tmp_path, monkeypatch):
    data = [minibert.Example(f"{n} rooms", label=300.0 * n) for n in range(1, 5)]

    def run(name, **changes):
        settings = replace(SETTINGS, **changes)
        minibert.finetune("regress", data, model=folder, output=tmp_path / name, settings=settings)

    run("a")
    interrupt_at(2, monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        run("b")
    run("b", resume=True)
    assert weights(tmp_path / "a") == weights(tmp_path / "b")
