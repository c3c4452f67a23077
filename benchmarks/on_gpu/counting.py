"""Count what a training step asks of a GPU, by running the backend on a stand-in for CuPy.

Every call is the backend's real one, and only the kernels are not run. A launch is anything that
the device executes: a kernel of ours, a product of cuBLAS's, or an operation of CuPy's. It is taken
to move each of its arrays once, or twice if it updates it, as if no cache outlived a launch.
"""

from collections import Counter
from typing import Any

import minibert
from on_gpu.workloads import BASE, classifier, stepper
from tests.kernels.ptx.machine import pretend_cupy


def count_step(sm: int = 90) -> dict[str, Any]:
    """The second step of fine-tuning base on 32 x 128 tokens, in mixed precision, with dropout."""
    with pretend_cupy(sm, executes=False) as device, minibert.use("cuda", precision="mixed"):
        step = stepper(classifier(BASE).to("cuda"), 32, 128)
        step(0)  # which also sends the tables that never change
        device.forget()
        step(1)
    counts, moved = Counter(name for name, _ in device.launches), Counter[str]()
    for name, size in device.launches:
        moved[name] += size
    return {
        "launches": len(device.launches),
        "uploads": len(device.uploads),
        "waits": len(device.waits),
        "gigabytes": round(moved.total() / 1e9, 2),
        "kernels": {
            name: {"launches": counts[name], "gigabytes": round(size / 1e9, 3)}
            for name, size in moved.most_common()
        },
    }


def described(counts: dict[str, Any]) -> str:
    rows = {**counts["kernels"], "In all": counts}
    lines = [f"{'':24}{'Launches':>9}{'GB':>8}"]
    lines += [f"{name:24}{x['launches']:9}{x['gigabytes']:8.2f}" for name, x in rows.items()]
    return "\n".join([*lines, f"Uploads: {counts['uploads']}. Waits: {counts['waits']}."])
