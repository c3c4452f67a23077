"""benchmarks/gpu.py: its counts, its rehearsal, and that its report can fail."""

import importlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import ROOT

# Makes them missing, as on a GPU machine that has only the usual libraries of machine learning.
BARE = """
import sys
from importlib.machinery import PathFinder
missing = ["chardet", "greenlet", "hypothesis", "openpyxl", "pooch", "torch"]
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name in missing else find(name, *rest)
sys.path[:] = [x for x in sys.path if not x.startswith({root!r}) or "site-packages" in x]
"""


def gpu_py(*arguments, root=ROOT, **options):
    command = [sys.executable, root / "benchmarks/gpu.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True, **options)


@pytest.fixture
def running(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("on_gpu.running")


@pytest.mark.slow
def test_a_step_is_within_its_budget():
    counts = json.loads(gpu_py("--count", "--json", check=True).stdout)
    assert counts["launches"] <= 300 and counts["uploads"] <= 2 and counts["waits"] == 1
    assert counts["gigabytes"] <= 14
    # Eight arrays pass through AdamW, and each layer has twelve products.
    assert counts["kernels"]["adamw"]["gigabytes"] == pytest.approx(8 * 4 * 0.1095, abs=0.01)
    assert counts["kernels"]["cublasGemmEx"]["launches"] == 12 * 12 + 6
    page = (ROOT / "docs/kernels.md").read_text(encoding="utf-8")
    assert "| {launches} | {uploads} | {waits} | {gigabytes} |".format(**counts) in page


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["float32", "mixed"])
def test_the_memory_estimate_is_near_the_devices_peak(precision):
    code = f"""
import sys
sys.path.insert(0, "benchmarks")
import minibert
from minibert.training import budget
from on_gpu.workloads import classifier, stepper
from tests.kernels.ptx.machine import pretend_cupy
size = minibert.Config(hidden_size=256, layers=6, heads=4, feed_forward_size=1024)
budget.require_memory = lambda size, *_: print(size)
with pretend_cupy(90, executes=False) as device, minibert.use("cuda", precision="{precision}"):
    model = classifier(size).to("cuda")
    step = stepper(model, 32, 128)
    step(0), step(1)
    item = minibert.Item([minibert.Encoding([], [0] * 128, [], [])])
    budget.require_room_to_train(model, [item] * 32, 1, lambda name: 1)
print(device.peak)
"""
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True)
    _, estimate, peak = map(int, printed.split())
    assert 0.97 < estimate / peak < 1.15


@pytest.mark.ptx
def test_the_rehearsal_passes_from_a_bare_tree(tmp_path, monkeypatch):
    tree, left_out = tmp_path / "tree", shutil.ignore_patterns("*.pyc", "*.ipynb", "*.nb?")
    for folder in "minibert", "kernels", "benchmarks", "tests", "notebooks":
        shutil.copytree(ROOT / folder, tree / folder, ignore=left_out)
    (tmp_path / "sitecustomize.py").write_text(BARE.format(root=str(ROOT)), encoding="utf-8")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    done = gpu_py("--rehearse", "--json", "--output", "out", root=tree, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    verdicts = {name: x["verdict"] for name, x in json.loads(done.stdout)["stages"].items()}
    assert {name for name, verdict in verdicts.items() if verdict != "passed"} == {
        "race",
        "compiled",
    }
    report = (tmp_path / "out/report.md").read_text(encoding="utf-8")
    assert report.startswith("# minibert on a GPU: passed") and "No GPU ran" in report


GOOD = '{"name": "GPU", "passed": true, "detail": "a | <b>"}'
ENDINGS = {
    "machine": ("passed", f"write('{GOOD}')"),
    "float32": ("FAILED", f"write('{GOOD.replace('true', 'false')}')"),
    "mixed": ("FAILED", f"write('{GOOD}'); os._exit(139)"),
    "float16": ("FAILED", "pass"),
    "tf32": ("skipped", """write('{"skipped": "too old"}')"""),
    "training": ("OUT OF TIME", f"write('{GOOD}'); time.sleep(600)"),
    "race": ("passed", f"write('{GOOD}')"),
}


@pytest.mark.slow
def test_one_stages_failure_hides_nothing_else(running, monkeypatch, tmp_path):
    def command(name, output, rehearse):
        file = str(output / f"{name}.jsonl")
        start = (
            f"import os, time\nwrite = lambda x: print(x, file=open({file!r}, 'a'), flush=True)\n"
        )
        return [sys.executable, "-c", start + ENDINGS[name][1]]

    monkeypatch.setattr(running, "command", command)
    monkeypatch.setitem(running.STAGES, "training", running.STAGES["training"]._replace(seconds=3))
    results = running.run_all([*ENDINGS], tmp_path, False)
    verdicts = {name: stage["verdict"] for name, stage in results["stages"].items()}
    assert verdicts == {name: verdict for name, (verdict, _) in ENDINGS.items()}
    report = (tmp_path / "report.md").read_text(encoding="utf-8")
    assert not results["passed"] and report.startswith("# minibert on a GPU: FAILED")
    assert results["stages"]["training"]["rows"] and r"a \| \<b>" in report
    with pytest.raises(FileExistsError):
        running.run_all([*ENDINGS], tmp_path, False)


@pytest.mark.slow
def test_without_a_gpu_it_fails_and_says_why(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    done = gpu_py("--output", tmp_path / "out")
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert any(cause in done.stderr for cause in ("CuPy", "driver"))


@pytest.mark.gpu
def test_every_check_passes_on_this_gpu(running, tmp_path):
    checks = [name for name, stage in running.STAGES.items() if not stage.is_timed]
    done = gpu_py("--output", tmp_path / "out", "--only", *checks)
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(("errors", "passed"), [(0, True), (2, False)])
def test_the_sanitizers_verdict_is_read(errors, passed, running, monkeypatch, tmp_path):
    checks = importlib.import_module("on_gpu.checks")

    def sanitizer(arguments):
        assert "kne=attention_dkv" in arguments and "watched" in arguments
        log = Path(arguments[arguments.index("--log-file") + 1])
        log.write_text(f"========= ERROR SUMMARY: {errors} errors\n", encoding="utf-8")
        return subprocess.CompletedProcess(arguments, min(errors, 1))

    monkeypatch.setenv(checks.OUTPUT, str(tmp_path))
    monkeypatch.setattr("shutil.which", lambda name, path: name)
    monkeypatch.setattr("subprocess.run", sanitizer)
    rows = list(checks.sanitizer(False))
    assert [row.passed for row in rows] == [passed] * 3 and f"{errors} errors" in rows[0].detail
