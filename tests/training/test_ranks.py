"""Real MPI processes on this machine."""

import json
import os
import runpy
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
import pytest

import minibert
from minibert.cli import main
from minibert_kernels import launcher
from tests.helpers import ROOT, assert_close

# 48 examples in batches of 23 give steps of 23, 23 and 2: uneven shares, and then an empty one.
FINETUNE = "finetune classify --train sample --dev sample --batch-size 23 --lr 1e-3 --dropout 0.2"
COMMANDS = {
    "finetune": f"{FINETUNE} --backend cpu",
    "tag": "finetune tag --train sample --batch-size 7 --accumulate 2 --lr 1e-3 --backend numpy",
    "retrieve": "finetune retrieve --train sample --batch-size 5 --lr 1e-3 --backend numpy",
    "pretrain": "pretrain sample --max-length 24 --batch-size 2 --lr 1e-3 --backend numpy",
}


def start(ranks, *args, script=("-m", "minibert")):
    mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
    command = [mpiexec, "-n", str(ranks), sys.executable, *script, *map(str, args)]
    return subprocess.Popen(command, stdout=-1, stderr=-1, stdin=subprocess.DEVNULL, text=True)


def finish(job, status=0):
    try:
        out, err = job.communicate(timeout=120)  # a hang, not a measure of speed
    finally:
        job.terminate()
    assert job.returncode == status if status is not None else job.returncode, err
    return out, err


def alone(*args):
    with pytest.raises(SystemExit) as stop:
        main([*map(str, args)])
    assert stop.value.code == 0


def weights(folder):
    return minibert.load(folder).parameters.flat.value


def losses(folder):
    return [json.loads(x)["loss"] for x in (folder / "metrics.jsonl").read_bytes().splitlines()]


@pytest.mark.slow
@pytest.mark.parametrize("name", COMMANDS)
def test_ten_steps_on_any_number_of_ranks(name, folder, tmp_path):
    args = [*COMMANDS[name].split(), "--model", folder, "--steps", 10, "--json", "--output"]
    alone(*args, one := tmp_path / "1")
    assert minibert.load(one).config.dropout > 0
    assert abs(weights(one)[:5000] - weights(folder)[:5000]).max() > 1e-3
    for ranks in 2, 3:
        out, err = finish(start(ranks, *args, many := tmp_path / str(ranks)))
        assert "examples" in json.loads(out) and err.count("Backend:") == 1
        assert_close(weights(many), weights(one), 1e-5)
        assert_close(losses(many), losses(one), 1e-5)
        assert sorted(os.listdir(many)) == sorted(os.listdir(one))


@pytest.mark.slow
def test_the_ranks_agree_on_the_minutes_and_on_the_best_weights(folder, tmp_path):
    args = [*COMMANDS["pretrain"].split(), "--model", folder, "--optimizer", "muon", "--keep-best"]
    out, _ = finish(start(2, *args, "--minutes", 0.01, "--json", "--output", tmp_path / "2"))
    alone(*args, "--steps", len(losses(tmp_path / "2")), "--output", tmp_path / "1")
    assert_close(losses(tmp_path / "2"), losses(tmp_path / "1"), 1e-3)
    wanted = json.loads((tmp_path / "1/results.json").read_bytes())
    assert_close(json.loads(out)["masked_loss"], wanted["masked_loss"], 1e-3)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize(("sent", "resumed_on"), [("SIGKILL", 3), ("SIGINT", 1)])
def test_a_stopped_rank_ends_the_job_and_it_resumes(sent, resumed_on, folder, tmp_path):
    args = [*FINETUNE.split(), "--backend", "numpy", "--model", folder, "--steps", 120, "--output"]
    job = start(2, *args, run := tmp_path / "run", "--save-every", 5)
    while job.poll() is None and not (run / "checkpoint/model.safetensors").exists():
        time.sleep(0.01)
    family = psutil.Process(job.pid).children(recursive=True)
    (second,) = [child for child in family if child.environ().get("PMI_RANK") == "1"]
    second.send_signal(getattr(signal, sent))
    _, err = finish(job, None)
    assert not (run / "model.safetensors").exists()
    assert ("add --resume" in err) == (sent == "SIGINT")
    _, err = finish(start(resumed_on, *args, run, "--resume"))
    assert "Resuming after step" in err and len(losses(run)) == 120
    alone(*args, tmp_path / "unbroken")
    assert_close(weights(run), weights(tmp_path / "unbroken"), 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "status", "message"),
    [
        ("data = 'nowhere.csv'", 2, "Error: nowhere.csv does not exist"),
        ("data = 'nowhere.csv' if rank else data", 2, "Error on rank 1: nowhere.csv does not"),
        ("seed = rank", 2, "Error on rank 1: The ranks disagree: --seed is 1 here"),
        ("own = {'gelu': lambda x: 1 / 0} if rank else {}", 1, "ZeroDivisionError"),
        ("sys.modules['mpi4py'] = None", None, "2 ranks would each train a copy of their own"),
    ],
)
def test_a_failure_ends_the_job_with_its_message(change, status, message, folder):
    code = f"""
import os, sys, minibert
rank, data, seed, own = int(os.environ["PMI_RANK"]), "sample", 0, {{}}
{change}
with minibert.use(**own):
    minibert.finetune("classify", data, model=sys.argv[1], settings=minibert.Settings(seed=seed))
"""
    _, err = finish(start(2, folder, script=("-c", code)), status)
    assert err.count(message) == 1, err


def test_without_mpi4py_a_launched_rank_refuses(monkeypatch, model):
    monkeypatch.setenv("OMPI_COMM_WORLD_SIZE", "4")
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    with pytest.raises(minibert.MinibertError, match="4 ranks would each train a copy"):
        minibert.finetune("classify", "sample", model=model)
    monkeypatch.setenv("MINIBERT_MPI", "0")
    assert minibert.finetune("classify", "sample", model=model).history


@pytest.mark.parametrize(
    ("ranks", "own", "expected"), [("4(x2),3", 16, 4), ("4", 4, 4), ("4", 1, 1), ("32", 16, 1)]
)
def test_ranks_on_a_host_divide_its_cores(ranks, own, expected, monkeypatch):
    monkeypatch.delenv("MINIBERT_THREADS", raising=False)
    monkeypatch.setenv("SLURM_STEP_TASKS_PER_NODE", ranks)
    monkeypatch.setattr(launcher, "_cores_of", lambda process: 16 if process else own)
    monkeypatch.setattr(launcher, "Path", lambda _: Path("no such file"))
    assert launcher.usable_cores() == expected


def test_nccl_is_asked_to_sum_in_place_on_the_current_stream(monkeypatch):
    """Against a stand-in: this shows what is asked of NCCL, and nothing of NCCL itself."""
    cupy, gradients = mock.MagicMock(), mock.Mock(dtype=np.dtype(np.float32), size=7)
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setitem(sys.modules, "cupy.cuda", cupy.cuda)
    module = runpy.run_path(str(ROOT / "kernels/minibert_kernels/cuda/nccl.py"))
    module["all_reduce_for"](1, 4, lambda own: own or b"rank 0's")(gradients)
    nccl, at, stream = cupy.cuda.nccl, gradients.data.ptr, cupy.cuda.get_current_stream().ptr
    assert nccl.mock_calls[-2:] == [
        mock.call.NcclCommunicator(4, b"rank 0's", 1),
        mock.call.NcclCommunicator().allReduce(at, at, 7, nccl.NCCL_FLOAT32, nccl.NCCL_SUM, stream),
    ]
