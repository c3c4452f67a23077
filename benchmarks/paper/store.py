"""Measurements, each taken once, a process to a core, and kept in results/measured.jsonl.

So an experiment that is stopped goes on where it was, and one that is finished only draws its
figure again. A line is named for its function and all its arguments. After a change to the code
that could move a figure, delete the lines that it touches, and the folder models/.
"""

import json
import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import minibert
from minibert_kernels.launcher import usable_cores

MEASURED = Path(__file__).parent / "results" / "measured.jsonl"


def measure(function: Callable[..., dict[str, Any]], calls: Iterable[tuple]) -> list[dict]:
    """`function(*arguments)` for each call."""
    names = [(f"{function.__name__}{call!r}", call) for call in calls]
    lines = MEASURED.read_text(encoding="utf-8").splitlines() if MEASURED.exists() else []
    known = {entry["call"]: entry["result"] for entry in map(json.loads, lines)}
    if missing := {name: call for name, call in names if name not in known}:
        MEASURED.parent.mkdir(exist_ok=True)
        with _pool() as pool:
            jobs = {pool.submit(_timed, function, call): name for name, call in missing.items()}
            for done, job in enumerate(as_completed(jobs), 1):
                known[jobs[job]] = result = job.result()
                with MEASURED.open("a", encoding="utf-8") as file:
                    print(json.dumps({"call": jobs[job], "result": result}), file=file)
                print(f"{function.__name__}: {done} of {len(jobs)}", file=sys.stderr, flush=True)
    return [known[name] for name, _ in names]


def _timed(function: Callable[..., dict[str, Any]], call: tuple) -> dict[str, Any]:
    started = time.process_time()
    with minibert.use("cpu"):
        return function(*call) | {"seconds": round(time.process_time() - started)}


_CORES = usable_cores()


def _pool() -> ProcessPoolExecutor:
    """Runs this small go faster side by side, with a thread each, than one by one."""
    os.environ.update(MINIBERT_THREADS="1", OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")
    return ProcessPoolExecutor(_CORES, multiprocessing.get_context("spawn"))
