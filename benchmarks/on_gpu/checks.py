"""The stages that compare the kernels with the reference."""

import os
import platform
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from importlib import metadata
from itertools import takewhile
from pathlib import Path
from typing import Any

import minibert
from minibert.backends import backend_named
from minibert.gradcheck.cases import Sizes, operation_cases
from minibert.gradcheck.conformance import SIZES, check_case
from minibert_kernels import cuda, gpu
from minibert_kernels.cuda import ladders
from minibert_kernels.cuda.ladders import tensor_cores
from minibert_kernels.cuda.sources import FOLDER, declarations
from on_gpu.running import command
from on_gpu.stages import OUTPUT, WATCHED, Row, Skipped


def machine(rehearse: bool) -> Iterator[Row]:
    """The other stages are run if this finds a GPU, even one whose first use fails."""
    yield Row("System", None, f"{platform.platform()}, {os.cpu_count()} processors")
    wanted = "numpy", "numba", "cupy", "torch", "transformers", "cuda-toolkit", "nvidia-cublas"
    found = {
        d.name: d.version for d in metadata.distributions() if (d.name or "").startswith(wanted)
    }
    versions = {"minibert": minibert.__version__, "Python": platform.python_version()} | found
    yield Row("Versions", None, ", ".join(f"{name} {number}" for name, number in versions.items()))
    backend = cuda.load()
    import cupy

    yield Row("GPU", None, f"{backend.describe()}, driver {cupy.cuda.runtime.driverGetVersion()}")
    roundings = (f"{name} ({backend.rounding(name)})" for name in backend.kernels)
    yield Row("Precisions", None, ", ".join(roundings))
    yield Row("Numba finds the GPU", gpu.has_gpu())


def _rows(reports: Iterable[Any], prefix: str = "") -> Iterator[Row]:
    for report in reports:
        detail = f"error {report.error:.1e}" if report else str(report)
        yield Row(prefix + report.name, report.passed, detail)


def conformance(rehearse: bool, precision: str) -> Iterator[Row]:
    backend = cuda.load()
    if precision not in backend.kernels:
        raise Skipped("this GPU does not have it")
    if precision == "float16" and backend.rounding("mixed") == "float16":
        raise Skipped("on this GPU it is the same as mixed")
    # A failure here must show every wrong case, and not stop at the first use's.
    minibert.backends.FIRST_USE_CHECKS.clear()
    for label in [*SIZES][1:] if rehearse else ():
        del SIZES[label]
    with minibert.use("cuda", precision=precision):
        yield from _rows(minibert.check_kernels("cuda"))
        for head_size in () if rehearse else (26, 128):
            cases = operation_cases(Sizes((200, 33), heads=2, head_size=head_size))
            chosen = (case for case in cases if case.name.startswith(("attention", "local")))
            yield from _rows((check_case(c, "cuda") for c in chosen), f"heads of {head_size}: ")


def rungs(rehearse: bool) -> Iterator[Row]:
    assert gpu.has_gpu(), "Numba finds no GPU"
    sizes = Sizes((5, 3), 2, 7, 9) if rehearse else Sizes((167, 1, 33), 2, 37, 170, spread=20)
    for operation, each in ladders.RUNGS.items():
        for name, rung in each.items():
            yield from _rung(operation, name, rung, sizes, "float32")
    yield from _tensor_rungs(sizes)


def _tensor_rungs(sizes: Sizes) -> Iterator[Row]:
    for name, rung in tensor_cores.RUNGS.items() if "float16" in cuda.load().kernels else ():
        yield from _rung("matmul", name, rung, sizes, "float16")


def _rung(operation: str, name: str, rung: Any, sizes: Sizes, precision: str) -> Iterator[Row]:
    def in_float32(x: Any, *args: Any, **options: Any) -> Any:  # float64 is the reference's side
        result = rung(x, *args, **options)
        assert result is not NotImplemented or x.dtype != "float32", "the rung did not run"
        return result

    cases = (c for c in operation_cases(sizes) if c.name.split(",")[0] == operation)
    with minibert.use("cuda", precision=precision, **{operation: in_float32}):
        usual = (case for case in cases if not case.name.endswith(("causal", "masked")))
        yield from _rows((check_case(case, "cuda") for case in usual), f"{name}: ")


def sanitizer(rehearse: bool) -> Iterator[Row]:
    if rehearse:  # the executor itself checks every access, for bounds and for races
        yield from watched(rehearse)
        return
    places = os.pathsep.join([os.environ.get("PATH", ""), "/usr/local/cuda/bin"])
    if not (program := shutil.which("compute-sanitizer", path=places)):
        raise Skipped("compute-sanitizer is not installed")
    for tool in "memcheck", "racecheck", "synccheck":
        options = ["--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no"]
        for name in _our_kernels():  # cuBLAS's are not ours to check, and would take minutes
            options += ["--kernel-name", f"kne={name}"]
        log = Path(os.environ[OUTPUT], tool)
        log.mkdir()  # beside the report, so that a run that is stopped leaves what it had
        arguments = [program, *options, "--log-file", str(log / "sanitizer.log")]
        status = subprocess.run([*arguments, *command(WATCHED, log, False)]).returncode
        said = (log / "sanitizer.log").read_text(encoding="utf-8", errors="replace")
        if "Device not supported" in said:
            raise Skipped("compute-sanitizer does not support this device")
        summaries = [line.strip("= ") for line in said.splitlines() if "SUMMARY" in line]
        detail = f"{' '.join(summaries)}; exit status {status}; see the folder {tool}"
        yield Row(tool, status == 0 and bool(summaries), detail)


def _our_kernels() -> list[str]:
    texts = (path.read_text(encoding="utf-8") for path in sorted(FOLDER.glob("*.cu")))
    return [name for text in texts for name in declarations(text)]


def watched(rehearse: bool) -> Iterator[Row]:
    """A short run of every C++ kernel."""
    import cupy

    if not rehearse:
        cupy.cuda.set_allocator(None)  # CuPy's pool would hide a stray access into a neighbour
    sizes, backend = SIZES["odd sizes"], backend_named("cuda")
    for precision in [name for name in ("float32", "mixed") if name in backend.kernels]:
        with minibert.use("cuda", precision=precision):
            # The first use of the precision has just run the fused kernels.
            reports = takewhile(lambda r: "odd sizes" in r.name, minibert.check_kernels("cuda"))
            yield from _rows(reports, f"{precision}: ")
    yield from _tensor_rungs(sizes)
