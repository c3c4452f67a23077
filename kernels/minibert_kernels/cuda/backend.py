"""The `cuda` backend: CuPy arrays, cuBLAS for the products, and our own C++ for the rest."""

import timeit
from collections.abc import Callable
from functools import partial
from types import MappingProxyType
from typing import Any

import cupy
import numpy as np

from minibert_kernels import launcher
from minibert_kernels.backend import Backend
from minibert_kernels.cuda import (
    adamw,
    attention,
    diagnosis,
    encoder,
    losses,
    nccl,
    products,
    rows,
    rung_times,
    uploads,
)
from minibert_kernels.cuda.cublas import gemm
from minibert_kernels.cuda.precisions import FLOAT32, Precision, precisions
from minibert_kernels.interface import Array, covers

if launcher.size() > 1:  # the ranks on a host take a GPU each
    cupy.cuda.runtime.setDevice(launcher.rank_on_host() % cupy.cuda.runtime.getDeviceCount())


def _table(precision: Precision) -> dict[str, Callable[..., Any]]:
    def fused(kernel: Callable[..., Any], *operations: str) -> Callable[..., Any]:
        return covers(*operations)(partial(kernel, precision))

    in_attention = "scaled_dot_product_attention", "matmul", "softmax", "dropout"
    in_network = "matmul", "linear", "gelu", "gelu_tanh"
    in_layer = *in_attention, *in_network, "attention", "feed_forward", "add_and_norm", "layer_norm"
    in_head = *in_network, "take_rows", "layer_norm", "cross_entropy"
    whole_blocks = {
        "minibert.encoder": fused(encoder.encoder, *in_layer),
        "minibert.masked_lm_loss": fused(losses.masked_lm_loss, *in_head),
    }
    return (whole_blocks if precision.element != "float32" else {}) | {
        "matmul": fused(products.matmul),
        "linear": fused(products.linear, "matmul"),
        "feed_forward": fused(products.feed_forward, *in_network),
        "attention": fused(attention.attention, *in_attention),
        "local_attention": fused(attention.local_attention, "attention", *in_attention),
        "embedding": rows.embedding,
        "take_rows": rows.take_rows,
        "softmax": rows.softmax,
        "cross_entropy": losses.cross_entropy,
        "gelu": rows.gelu,
        "gelu_tanh": rows.gelu_tanh,
        "tanh": rows.tanh,
        "dropout": rows.dropout,
        "layer_norm": rows.layer_norm,
        "add_and_norm": rows.add_and_norm,
        "gradient_norm": adamw.gradient_norm,
        "adamw_update": adamw.adamw_update,
    }


class Cuda(Backend):
    """It has no `checking` of its own: stray accesses are compute-sanitizer's to find."""

    name = "cuda"
    on_device = True
    keeps_attention_weights = False
    all_reduce_for = staticmethod(nccl.all_reduce_for)
    expect = staticmethod(uploads.expect)
    explain = staticmethod(diagnosis.explain)

    def __init__(self) -> None:
        device = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())
        self._name, self._sm = device["name"].decode(), 10 * device["major"] + device["minor"]
        self._bytes, self._precisions = device["totalGlobalMem"], precisions(self._sm)
        self.kernels = MappingProxyType({k: _table(p) for k, p in self._precisions.items()})
        # The CPU's batch for every 4 GB: a language model has V logits for each of these tokens.
        self.batch_tokens *= min(max(self._bytes >> 32, 1), 8)

    def describe(self) -> str:
        return f"{self._name}, sm_{self._sm}, {self._bytes / 1e9:.0f} GB, CuPy {cupy.__version__}"

    def rounding(self, precision: str) -> str:
        return self._precisions[precision].rounding

    def place(self, x: Any) -> Array:
        return cupy.asarray(x)

    def synchronize(self) -> None:
        cupy.cuda.runtime.deviceSynchronize()

    def memory(self) -> int:
        """Without what CUDA itself and other programs have taken."""
        return cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().total_bytes()

    def roofline(self) -> tuple[float, float]:
        """cuBLAS's float32 operations a second on a large product, and a copy's bytes a second."""
        n = 4096  # of random numbers, because a GPU multiplies zeros faster
        x = cupy.asarray(np.random.default_rng(0).standard_normal((n, n), np.float32))

        def best(run: Callable[[], object]) -> float:
            def ten_times() -> None:
                for _ in range(10):
                    run()
                self.synchronize()

            return min(timeit.repeat(ten_times, number=1, repeat=4)) / 10

        return 2 * n**3 / best(lambda: gemm(FLOAT32, x, x)), 2 * x.nbytes / best(x.copy)

    def time_rungs(self, **sizes: int) -> list[dict[str, Any]]:
        return rung_times.time_rungs(self.kernels["float32"], "float16" in self.kernels, **sizes)
