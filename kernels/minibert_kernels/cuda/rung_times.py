"""Time each rung of the ladders on a GPU, beside cuBLAS or the backend's own kernel."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any

import cupy
import numpy as np

from minibert_kernels.cuda import ladders


def time_rungs(
    peers: Mapping[str, Callable[..., Any]], size: int = 2048, rounds: int = 5
) -> list[dict[str, Any]]:
    """Forward only, interleaved. `slowdown` is the rung's time over its peer's."""
    rng, length = np.random.default_rng(0), min(size, 128)
    x, qkv = (cupy.asarray(rng.standard_normal((size, n), np.float32)) for n in (size, 3 * 128))
    lengths = np.full(size // length, length)
    arguments = {"matmul": (x, x), "softmax": (x,), "attention": (qkv, lengths, 2)}
    timings = []
    for operation, rungs in ladders.RUNGS.items():
        for name, rung in rungs.items():
            sides, args = (rung, peers[operation]), arguments[operation]
            _, *pairs = ([_seconds(side, args) for side in sides] for _ in range(rounds + 1))
            timings.append(
                {
                    "name": f"{operation}_{name}",
                    "peer": "cuBLAS" if operation == "matmul" else "the C++ kernel",
                    "seconds": statistics.median(a for a, _ in pairs),
                    "slowdown": statistics.median(a / b for a, b in pairs),
                }
            )
    return timings


def _seconds(run: Callable[..., Any], args: Any) -> float:
    cupy.cuda.runtime.deviceSynchronize()  # a launch returns at once, long before its work is done
    started = time.perf_counter()
    run(*args)
    cupy.cuda.runtime.deviceSynchronize()
    return time.perf_counter() - started
