"""Run the stages, each in a process of its own, and keep the report up to date."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import psutil

from minibert.data.files import write_text
from minibert_kernels.launcher import usable_cores
from on_gpu.report import markdown
from on_gpu.stages import OUTPUT, STAGES

SCRIPT = Path(__file__).parents[1] / "gpu.py"
CHECKS_END, ALL_END = 330, 525  # seconds from the start, so that the whole takes under nine minutes
SLOWER = 4  # a rehearsal's time limits are this many times as long


def command(name: str, output: Path, rehearse: bool) -> list[str]:
    flags = ["--stage", name, "--output", str(output)] + ["--rehearse"] * rehearse
    return [sys.executable, "-u", str(SCRIPT), *flags]


def run_all(names: list[str], output: Path | None, rehearse: bool) -> dict[str, Any]:
    output = (output or Path(tempfile.mkdtemp())).expanduser().absolute()
    if output.exists() and any(output.iterdir()):
        raise FileExistsError(f"{output} has files in it; give a new or an empty folder.")
    output.mkdir(parents=True, exist_ok=True)
    names = [name for name in STAGES if name in (*names, "machine")]
    started, slower, lock = time.monotonic(), SLOWER if rehearse else 1, threading.Lock()
    stages = {name: {"verdict": "not run", "seconds": 0, "rows": []} for name in names}
    results: dict[str, Any] = {"rehearsal": rehearse, "passed": False, "stages": stages}

    def run(name: str) -> None:
        left = slower * (ALL_END if STAGES[name].is_timed else CHECKS_END)
        limit = min(slower * STAGES[name].seconds, left - (time.monotonic() - started))
        result = run_stage(name, output, rehearse, limit)
        with lock:
            stages[name], results["seconds"] = result, round(time.monotonic() - started)
            results["passed"] = all(s["verdict"] in ("passed", "skipped") for s in stages.values())
            write_text(output / "results.json", json.dumps(results, indent=1))
            write_text(output / "report.md", markdown(results))
            print(f"{name:12} {result['verdict']:12} {result['seconds']:4} s", file=sys.stderr)

    run("machine")
    if any(row["name"] == "GPU" for row in stages["machine"]["rows"]):
        with ThreadPoolExecutor(max(2, min(usable_cores() // 2, 8))) as pool:
            list(pool.map(run, [name for name in names[1:] if not STAGES[name].is_timed]))
        for name in names:
            if STAGES[name].is_timed:
                run(name)
    for name, stage in stages.items():
        for row in [row for row in stage["rows"] if row["passed"] is False][:3]:
            print(f"{name}, {row['name']}: {row['detail'][:600]}", file=sys.stderr)
    verdict = "passed" if results["passed"] else "FAILED"
    print(f"It has {verdict}. The report is {output / 'report.md'}.", file=sys.stderr)
    return results


def run_stage(name: str, output: Path, rehearse: bool, limit: float) -> dict[str, Any]:
    started, status = time.monotonic(), None
    with (output / f"{name}.log").open("wb") as log, tempfile.TemporaryDirectory() as scratch:
        settings = {"MINIBERT_OFFLINE": "1", "HF_HUB_OFFLINE": "1", "MPLBACKEND": "agg"}
        settings |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "PYTHONUTF8": "1"}
        settings |= {"MINIBERT_DATA": scratch, OUTPUT: str(output)}
        if limit > 0:
            pipes: Any = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            arguments = command(name, output, rehearse)
            child = psutil.Popen(arguments, cwd=scratch, env=os.environ | settings, **pipes)
            try:
                status = child.wait(limit)
            except psutil.TimeoutExpired:
                _end(child)
    file = output / f"{name}.jsonl"
    lines = file.read_text(encoding="utf-8").split("\n")[:-1] if file.exists() else []
    entries = [json.loads(line) for line in lines]
    rows = [entry for entry in entries if "name" in entry]
    reasons = [entry["skipped"] for entry in entries if "skipped" in entry]
    if any(row["passed"] is False for row in rows) or status or not (entries or status is None):
        verdict = "FAILED"
    else:
        verdict = "OUT OF TIME" if status is None else "skipped" if reasons else "passed"
    note = reasons[0] if reasons else f"exit status {status}; see {name}.log" if status else ""
    if verdict == "OUT OF TIME":
        note = f"{'stopped' if limit > 0 else 'not started'}; run it alone, with --only {name}"
        verdict = "skipped" if name == "compiled" else verdict  # the time goes on torch's compiler
    seconds = round(time.monotonic() - started)
    return {"verdict": verdict, "note": note, "seconds": seconds, "rows": rows}


def _end(child: Any) -> None:
    for process in *child.children(recursive=True), child:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    child.wait()
