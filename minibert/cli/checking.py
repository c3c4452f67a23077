"""Commands that show that minibert works on this machine."""

import math
import platform
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

import minibert
from minibert.backends import BACKENDS, backend_named
from minibert.cli import options as flag
from minibert.cli import output as out
from minibert.data.cache import cache_folder, offline
from minibert.data.datasets import catalogue
from minibert.data.files import unused_name
from minibert.gradcheck.bench import roofline_figure
from minibert.messages import MinibertError, log


def demo(
    output: Annotated[Path, Option(help="Gets a number if it is taken.")] = Path("minibert-demo"),
    steps: Annotated[int, Option(help="Of pretraining.")] = 3000,
    backend: flag.Backend = "auto",
    precision: flag.Precision = "float32",
    json: flag.Json = False,
) -> None:
    """Pretrain and fine-tune a very small BERT, with no network and no files."""
    with flag.running_on(backend, precision):
        metrics = minibert.run_demo(output, steps=steps)
    out.print_metrics(metrics, json)


def gradcheck(seed: flag.Seed = 0, json: flag.Json = False) -> None:
    """Check every hand-written gradient against finite differences."""
    print_reports(minibert.check_all_gradients(seed=seed), json)


def check(
    backend: flag.Backend = "auto",
    precision: flag.Precision = "float32",
    seed: flag.Seed = 0,
    json: flag.Json = False,
) -> None:
    """Check a backend's outputs and gradients against the float64 reference."""
    with flag.running_on(backend, precision):
        print_reports(minibert.check_kernels(backend, seed=seed), json)


def bench(
    backend: flag.Backend = "auto",
    precision: flag.Precision = "float32",
    output: Annotated[Path, Option(help="Gets a number if it is taken.")] = Path("roofline.png"),
    json: flag.Json = False,
) -> None:
    """Time each kernel, forward and backward, and draw it under this machine's roofline."""
    with flag.running_on(backend, precision):
        results = minibert.bench_kernels(backend)
    minibert.plots.save(roofline_figure(results), output := unused_name(output))
    log.info(f"Drew the roofline in {output}.")
    if json:
        out.print_json(results)
        return
    out.say(f"{'operation':<30}{'ms':>10}{'GFLOP/s':>10}{'over NumPy':>12}")
    for t in results["timings"]:
        speed = t["flops_per_second"] / 1e9
        out.say(f"{t['name']:<30}{t['seconds'] * 1e3:>10.2f}{speed:>10.1f}{t['speed_up']:>11.1f}x")
    for t in results["rungs"]:
        against = f"{t['slowdown']:.1f}x the time of {t['peer']}"
        out.say(f"{t['name']:<30}{t['seconds'] * 1e3:>10.2f}  {against}")


def info(json: flag.Json = False) -> None:
    """Show the versions, the backends and the data sets."""
    versions = {"minibert": minibert.__version__, "python": platform.python_version()}
    for package in ("numpy", "scipy", "numba"):
        try:
            versions[package] = metadata.version(package)
        except metadata.PackageNotFoundError:
            versions[package] = "not installed"
    backends: dict[str, dict[str, Any]] = {}
    for name in BACKENDS:
        try:
            found = backend_named(name)
            detail, precisions = found.describe(), [*found.kernels]
            backends[name] = {"available": True, "detail": detail, "precisions": precisions}
        except MinibertError as error:
            backends[name] = {"available": False, "detail": str(error)}
    data = {"folder": str(cache_folder()), "offline": offline()}
    sets = {n: {k: e[k] for k in ("task", "licence", "credit")} for n, e in catalogue().items()}
    if json:
        out.print_json({"versions": versions, "backends": backends, "data": data | {"sets": sets}})
        return
    out.say(", ".join(f"{name} {version}" for name, version in versions.items()))
    for name, backend in backends.items():
        offers = f" ({' or '.join(backend['precisions'])})" if backend["available"] else ""
        out.say(f"Backend {name}{offers}: {backend['detail']}")
    out.say(f"Data folder: {data['folder']}{' (offline)' if offline() else ''}")
    out.say("Data sets:", ", ".join(f"{name} ({entry['task']})" for name, entry in sets.items()))


def print_reports(reports: Iterable[minibert.Report], as_json: bool) -> None:
    """Exits with status 1 if a check failed."""
    results = []
    for report in reports:
        error = report.error if math.isfinite(report.error) else None
        results.append({"name": report.name, "error": error, "passed": report.passed})
        if not as_json:
            print(report, flush=True)
    passed = sum(bool(result["passed"]) for result in results)
    if as_json:
        out.print_json(results)
    else:
        out.say(f"{passed} of {len(results)} checks pass.")
    if passed < len(results):
        raise Exit(1)
