"""Time each rung of the ladders on a GPU, beside cuBLAS or the backend's own kernel."""

import statistics
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import cupy
import numpy as np

from minibert_kernels.cuda import ladders
from minibert_kernels.cuda.cublas import gemm
from minibert_kernels.cuda.ladders import tensor_cores
from minibert_kernels.cuda.launch import empty
from minibert_kernels.cuda.precisions import FLOAT16


def time_rungs(
    peers: Mapping[str, Callable[..., Any]],
    with_tensor_cores: bool,
    size: int = 2048,
    rounds: int = 5,
) -> list[dict[str, Any]]:
    """Forward only, interleaved. `slowdown` is the rung's time over its peer's."""
    rng, length = np.random.default_rng(0), min(size, 128)
    x, qkv = (cupy.asarray(rng.standard_normal((size, n), np.float32)) for n in (size, 3 * 128))
    lengths = np.full(size // length, length)
    arguments = {"matmul": (x, x), "softmax": (x,), "attention": (qkv, lengths, 2)}
    contests = {
        f"{operation}_{name}": (
            partial(rung, *arguments[operation]),
            partial(peers[operation], *arguments[operation]),
            "cuBLAS" if operation == "matmul" else "the C++ kernel",
        )
        for operation, rungs in ladders.RUNGS.items()
        for name, rung in rungs.items()
    }
    half = tensor_cores.padded(x[None])  # both sides start from float16, and give float32
    in_float16 = partial(gemm, FLOAT16, half[0], half[0].T, empty(half.shape[1], half.shape[1]))
    for name in tensor_cores.RUNGS if with_tensor_cores else ():
        ours = partial(tensor_cores.launch, f"matmul_{name}", half, half)
        contests[f"matmul_{name}"] = ours, in_float16, "cuBLAS in float16"
    timings = []
    for name, (rung, peer, peers_name) in contests.items():
        _, *pairs = ((_seconds(rung), _seconds(peer)) for _ in range(rounds + 1))
        timings.append(
            {
                "name": name,
                "peer": peers_name,
                "seconds": statistics.median(a for a, _ in pairs),
                "slowdown": statistics.median(a / b for a, b in pairs),
            }
        )
    return timings


def _seconds(run: Callable[[], Any]) -> float:
    cupy.cuda.runtime.deviceSynchronize()  # a launch returns at once, long before its work is done
    started = time.perf_counter()
    run()
    cupy.cuda.runtime.deviceSynchronize()
    return time.perf_counter() - started
