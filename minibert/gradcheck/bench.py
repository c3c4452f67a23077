"""Time each of a backend's kernels beside the reference, and place it under the roofline."""

import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from minibert.backends import backend_named, exactly, require_gradients, use
from minibert.gradcheck.call import Call
from minibert.gradcheck.cases import Sizes, operation_cases
from minibert.messages import MinibertError, progress
from minibert.plots.style import BLUE, GREY, new_figure
from minibert.training.adamw import Segment, Step, adamw_update, gradient_norm

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# BERT-base, on 8 sequences of 128 tokens.
_B, _T, _A, _D, _F = 8, 128, 12, 64, 3072
_N, _H, _WEIGHTS = _B * _T, _A * _D, 20_000_000
# Forward and backward together: operations (an exp counts as 15), and floats read or written.
_WORK = {
    "linear": (6 * _N * _H * _F, 3 * _N * (_H + _F) + 4 * _H * _F),
    "feed_forward, gelu": (12 * _N * _H * _F, 5 * _N * _H + 4 * _N * _F + 8 * _H * _F),
    "attention": (12 * _N * _T * _H, 11 * _N * _H),
    "gelu": (70 * _N * _F, 5 * _N * _F),
    "softmax": (23 * _N * _F, 5 * _N * _F),
    "cross_entropy": (19 * _N * _F, 2 * _N * _F),
    "layer_norm": (20 * _N * _H, 6 * _N * _H),
    "add_and_norm": (43 * _N * _H, 8 * _N * _H),
    "dropout": (22 * _N * _H, 4 * _N * _H),
    "embedding": ((_N + _F) * _H, 5 * (_N + _F) * _H),
    "gradient_norm": (2 * _WEIGHTS, _WEIGHTS),
    "adamw_update": (16 * _WEIGHTS, 7 * _WEIGHTS),
}


def bench_kernels(backend: str = "auto", *, rounds: int = 5) -> dict[str, Any]:
    """The machine's two limits, and each operation's median time, interleaved with NumPy's."""
    require_gradients("timing the backward passes")
    chosen = exactly(backend)
    name, limits = chosen.name, chosen.roofline()
    if limits is None:
        raise MinibertError(f"The {name} backend is not for timing; try --backend cpu.")
    timings = []
    both = zip(_runs(name), _runs("numpy"))
    for (operation, run), (_, plain) in progress(both, total=len(_WORK), desc="Timing"):
        pairs = [(_time(run, name), _time(plain, "numpy")) for _ in range(rounds)]
        seconds, (flops, floats) = statistics.median(a for a, _ in pairs), _WORK[operation]
        timings.append(
            {
                "name": operation.partition(",")[0],
                "seconds": seconds,
                "speed_up": statistics.median(b / a for a, b in pairs),
                "flops_per_second": flops / seconds,
                "flops_per_byte": flops / (4 * floats),
            }
        )
    roof = dict(zip(["peak_flops_per_second", "bytes_per_second"], limits))
    return {"backend": name, **roof, "timings": timings, "rungs": chosen.time_rungs()}


def _runs(backend: str) -> Iterator[tuple[str, Callable[[], object]]]:
    for case in operation_cases(Sizes((_T,) * _B, _A, _D, _F)):
        if case.name in _WORK:
            with use(backend):
                call = Call(case.function, case.args, np.float32)
            yield case.name, partial(_forward_and_backward, call)
    values, grads, mean, square = backend_named(backend).place(np.ones((4, _WEIGHTS), np.float32))
    segments, step = [Segment(0, _WEIGHTS, 1, 0.01)], Step(1, 1e-4, 1, 0.9, 0.999, 1e-6)
    yield "gradient_norm", lambda: gradient_norm(grads, segments)
    yield "adamw_update", lambda: adamw_update(values, grads, mean, square, segments, step)


def _forward_and_backward(call: Call) -> None:
    y, backward = call.function(*call.args)
    backward(y if y.ndim else 1.0)


def _time(run: Callable[[], object], backend: str) -> float:
    time.sleep(0.15)  # let the other side's threads stop spinning
    finish = backend_named(backend).synchronize
    with use(backend):
        run()
        finish()
        started = time.perf_counter()
        run()
        finish()
        return time.perf_counter() - started


def roofline_figure(results: dict[str, Any]) -> "Figure":
    peak, bandwidth = results["peak_flops_per_second"] / 1e9, results["bytes_per_second"] / 1e9
    timings = sorted(results["timings"], key=lambda timing: timing["flops_per_byte"])
    with new_figure(8.5, 4.4) as figure:
        axes = figure.subplots()
        x = np.geomspace(0.03, 500, 200)
        label = f"roof: {bandwidth:.0f} GB/s from memory, {peak:.0f} GFLOP/s"
        axes.loglog(x, np.minimum(x * bandwidth, peak), color=GREY, label=label)
        axes.legend(loc="lower right")
        for number, timing in enumerate(timings, 1):
            place = timing["flops_per_byte"], timing["flops_per_second"] / 1e9
            axes.plot(*place, "o", color=BLUE, markersize=11, markeredgecolor="white")
            axes.text(*place, str(number), color="white", fontsize=6, ha="center", va="center")
        key = "\n".join(f"{n}  {timing['name']}" for n, timing in enumerate(timings, 1))
        axes.text(1.02, 0.5, key, transform=axes.transAxes, va="center", linespacing=1.6)
        axes.set(xlabel="operations for each byte moved", ylabel="GFLOP/s")
        axes.set_title(
            f"{results['backend']} kernels (one that works in the cache can pass the slope)"
        )
    return figure
