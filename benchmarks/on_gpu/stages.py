"""The list of stages, and how one runs in its own process.

A stage is a function of `rehearse` that yields rows. Each row goes to the disk at once.
"""

import importlib
import json
import sys
import traceback
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple
from unittest import mock


class Row(NamedTuple):
    name: str
    passed: bool | None  # None for a figure, which is no check
    detail: str = ""


class Skipped(Exception):
    """This machine lacks something that minibert does not need."""


class Stage(NamedTuple):
    function: str
    seconds: int  # its time limit on a GPU
    arguments: tuple[str, ...] = ()
    is_timed: bool = False  # if so, nothing else runs beside it


STAGES = {
    "machine": Stage("checks.machine", 90),
    "float32": Stage("checks.conformance", 200, ("float32",)),
    "mixed": Stage("checks.conformance", 200, ("mixed",)),
    "float16": Stage("checks.conformance", 200, ("float16",)),
    "tf32": Stage("checks.conformance", 200, ("tf32",)),
    "training": Stage("training.learning", 150),
    "rungs": Stage("checks.rungs", 150),
    "book": Stage("lessons.book", 150),
    "assignments": Stage("lessons.assignments", 150),
    "sanitizer": Stage("checks.sanitizer", 150),
    "race": Stage("timing.race", 100, is_timed=True),
    "profile": Stage("timing.profile", 60, is_timed=True),
    "compiled": Stage("timing.compiled", 240, is_timed=True),
}
WATCHED = "watched"  # the process that the sanitizer watches
OUTPUT = "MINIBERT_GPU_OUTPUT"  # in a stage's environment, the report's folder


def run_here(name: str, output: Path, rehearse: bool) -> int:
    stage = Stage("checks.watched", 0) if name == WATCHED else STAGES[name]
    with (output / f"{name}.jsonl").open("a", encoding="utf-8") as file, ExitStack() as stack:

        def write(entry: dict[str, object]) -> None:
            print(json.dumps(entry), file=file, flush=True)

        try:
            # The stages read only our own files, and a GPU machine may not have chardet.
            known = "minibert.data.text_files.TextFile._detected"
            stack.enter_context(mock.patch(known, return_value="utf-8"))
            if rehearse:
                _need_compilers()
                from tests.kernels.ptx.machine import pretend_gpu

                stack.enter_context(pretend_gpu())
            module, function = stage.function.split(".")
            run, passed = getattr(importlib.import_module(f"on_gpu.{module}"), function), True
            for row in run(rehearse, *stage.arguments):
                row = row._replace(passed=None if row.passed is None else bool(row.passed))
                passed &= row.passed is not False
                write(row._asdict())
        except Skipped as reason:
            write({"skipped": str(reason)})
            return 0
        except Exception as error:
            traceback.print_exc(file=sys.stderr)
            write(Row(type(error).__name__, False, str(error))._asdict())
            return 1
    return 0 if passed else 1


def _need_compilers() -> None:
    try:
        importlib.import_module("cuda.bindings.nvrtc")
    except ImportError:
        raise ImportError(
            'A rehearsal needs c++ and NVIDIA\'s compilers: pip install ".[ptx]".'
        ) from None
