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
from minibert_kernels.cuda import adamw, attention, diagnosis, nccl, products, rows, rung_times
from minibert_kernels.interface import Array, covers

if launcher.size() > 1:  # the ranks on a host take a GPU each
    cupy.cuda.runtime.setDevice(launcher.rank_on_host() % cupy.cuda.runtime.getDeviceCount())


def _table(mixed: bool) -> dict[str, Callable[..., Any]]:
    inside_attention = "scaled_dot_product_attention", "matmul", "softmax", "dropout"
    return {
        "matmul": partial(products.matmul, mixed),
        "linear": covers("matmul")(partial(products.linear, mixed)),
        "feed_forward": covers("matmul", "linear", "gelu", "gelu_tanh")(
            partial(products.feed_forward, mixed)
        ),
        "attention": covers(*inside_attention)(partial(attention.attention, mixed)),
        "embedding": rows.embedding,
        "take_rows": rows.take_rows,
        "softmax": rows.softmax,
        "cross_entropy": rows.cross_entropy,
        "gelu": rows.gelu,
        "gelu_tanh": rows.gelu_tanh,
        "dropout": rows.dropout,
        "layer_norm": rows.layer_norm,
        "add_and_norm": rows.add_and_norm,
        "gradient_norm": adamw.gradient_norm,
        "adamw_update": adamw.adamw_update,
    }


class Cuda(Backend):
    """It has no `checking` of its own: stray accesses are compute-sanitizer's to find."""

    name = "cuda"
    kernels = MappingProxyType({"float32": _table(mixed=False), "mixed": _table(mixed=True)})
    on_device = True
    keeps_attention_weights = False
    all_reduce_for = staticmethod(nccl.all_reduce_for)
    explain = staticmethod(diagnosis.explain)

    def describe(self) -> str:
        runtime = cupy.cuda.runtime
        name = runtime.getDeviceProperties(runtime.getDevice())["name"].decode()
        return f"{name}, {self.memory() / 1e9:.0f} GB, CuPy {cupy.__version__}"

    def place(self, x: Any) -> Array:
        return cupy.asarray(x)

    def synchronize(self) -> None:
        cupy.cuda.runtime.deviceSynchronize()

    def memory(self) -> int:
        return cupy.cuda.runtime.memGetInfo()[1]

    def roofline(self) -> tuple[float, float]:
        """cuBLAS's float32 operations a second on a large product, and a copy's bytes a second."""
        x, n = cupy.zeros((4096, 4096), np.float32), 4096

        def best(run: Callable[[], object]) -> float:
            def ten_times() -> None:
                for _ in range(10):
                    run()
                self.synchronize()

            return min(timeit.repeat(ten_times, number=1, repeat=4)) / 10

        return 2 * n**3 / best(lambda: products.gemm(x, x)), 2 * x.nbytes / best(x.copy)

    def time_rungs(self, **sizes: int) -> list[dict[str, Any]]:
        return rung_times.time_rungs(self.kernels["float32"], **sizes)
