"""The stages that time: whole steps beside torch, a step's kernels, and the rungs."""

import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import Any
from unittest import mock

import numpy as np
from contenders import minibert_contender, torch_contender

import minibert
from minibert.backends import backend_named
from on_gpu.stages import Row, Skipped
from on_gpu.workloads import BASE, TOY, batches, classifier, stepper

# Is it training? How many batches make a pass, and their length; then the speed-up to reach.
EAGER = {
    "Train base 32x128": (True, 4, 128, "the floor is 1.3"),
    "Train base, SST-2's lengths": (True, 12, None, "the floor is 2"),
    "Infer base 32x128": (False, 1, 128, "no target"),
}
COMPILED = {"Train base 32x128": (True, 4, 128, "the goal is 1.2")}


def race(rehearse: bool) -> Iterator[Row]:
    return _race(rehearse, EAGER, is_compiled=False)


def compiled(rehearse: bool) -> Iterator[Row]:
    return _race(rehearse, COMPILED, is_compiled=True)


def _race(rehearse: bool, workloads: dict[str, Any], is_compiled: bool) -> Iterator[Row]:
    has_torch = find_spec("torch") and find_spec("transformers")
    if has_torch:
        import torch  # first, so that it loads its own CUDA libraries

        has_torch = rehearse or torch.cuda.is_available()
    config, rounding = TOY if rehearse else BASE, backend_named("cuda").rounding("mixed")
    with tempfile.TemporaryDirectory() as folder:
        minibert.save(classifier(config), folder)
        for name, (train, count, length, target) in workloads.items():
            shape = (1, 2, length and 8) if rehearse else (count, 32, length)
            job = {"model": folder, "train": train, "threads": 1, **batches(config, *shape)}
            job |= {"backend": "cuda", "precision": "mixed", "rounding": rounding}
            sides = [minibert_contender(job)]
            if has_torch:
                device = "cpu" if rehearse else "cuda"
                sides.append(torch_contender(job | {"backend": device, "compile": is_compiled}))
                ours, theirs = (np.array(answer()) for answer, _ in sides)
                gap = np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)
                yield Row(f"{name}: the answers agree", gap < 0.1, f"to {gap:.1e} of their size")
            rounds = [[_seconds(run) / shape[0] for _, run in sides] for _ in range(9)][2:]
            medians = [1000 * statistics.median(each) for each in zip(*rounds)]
            detail = f"{medians[0]:.2f} ms in {rounding}"
            if has_torch:
                ratios, peer = [b / a for a, b in rounds], "compiled" if is_compiled else "eager"
                detail += (
                    f", and {medians[1]:.2f} ms for {peer} torch: {statistics.median(ratios):.2f} "
                    f"times as fast ({min(ratios):.2f} to {max(ratios):.2f}); {target}"
                )
            yield Row(name, None, detail)
    if not has_torch:
        raise Skipped("there is no torch for this GPU, or no transformers, so minibert ran alone")


def _seconds(run: Callable[[], object]) -> float:
    finish = backend_named("cuda").synchronize  # the whole device, and so torch's work too
    finish()
    started = time.perf_counter()
    run()
    finish()
    return time.perf_counter() - started


def profile(rehearse: bool) -> Iterator[Row]:
    """Where a step's time goes. A kernel is timed alone, which adds the cost of its launch."""
    import cupy

    from minibert_kernels.cuda.launch import Module

    backend, seconds, counts = backend_named("cuda"), Counter[str](), Counter[str]()

    def timed(function: Callable[..., Any], name_of: Callable[..., str]) -> Callable[..., Any]:
        def run(*args: Any) -> None:
            seconds[name_of(*args)] += _seconds(lambda: function(*args))
            counts[name_of(*args)] += 1

        return run

    with minibert.use("cuda", precision="mixed"):
        model = classifier(TOY if rehearse else BASE).to("cuda")
        step = stepper(model, *(2, 8) if rehearse else (32, 128))
        step(0), step(1)
        yield Row("A step", None, f"{1000 * _seconds(lambda: step(2)):.2f} ms")
        kernel = timed(Module.launch, lambda _, name, *rest: name)
        product = timed(cupy.cuda.cublas.gemmEx, lambda *a: "cuBLAS {3} x {4} x {5}".format(*a))
        patch = mock.patch.object
        with patch(Module, "launch", kernel), patch(cupy.cuda.cublas, "gemmEx", product):
            step(3)
    for name, total in seconds.most_common(24):
        yield Row(name, None, f"{1000 * total:.3f} ms in {counts[name]} launches")
    if not rehearse:
        operations, moved = backend.roofline() or (0, 0)
        yield Row(
            "Roofline", None, f"{operations / 1e12:.1f} TFLOP/s in float32, {moved / 1e9:.0f} GB/s"
        )
    for rung in backend.time_rungs(**{"size": 32, "rounds": 1} if rehearse else {}):
        detail = (
            f"{1000 * rung['seconds']:.3f} ms, {rung['slowdown']:.1f} times that of {rung['peer']}"
        )
        yield Row(rung["name"], None, detail)
