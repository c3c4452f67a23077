"""The `cpu` backend: Numba kernels for float32.

Read `tiles` and `gemm` first, then any of the fused kernels. `simd`, `threads`, `launch`,
`compiler` and `buffers` are the machinery beneath them.
"""

from collections.abc import Callable
from typing import Any

from minibert_kernels.cpu import adamw, attention, embedding, feed_forward, norm, products, softmax
from minibert_kernels.cpu.buffers import checking
from minibert_kernels.cpu.machine import INSTRUCTIONS, THREADS
from minibert_kernels.cpu.roofline import roofline

__all__ = ["KERNELS", "checking", "describe", "roofline"]

KERNELS: dict[str, Callable[..., Any]] = {
    "matmul": products.matmul,
    "linear": products.linear,
    "embedding": embedding.embedding,
    "take_rows": embedding.take_rows,
    "softmax": softmax.softmax,
    "cross_entropy": softmax.cross_entropy,
    "attention": attention.attention,
    "gelu": feed_forward.gelu,
    "gelu_tanh": feed_forward.gelu_tanh,
    "feed_forward": feed_forward.feed_forward,
    "dropout": norm.dropout,
    "layer_norm": norm.layer_norm,
    "add_and_norm": norm.add_and_norm,
    "gradient_norm": adamw.gradient_norm,
    "adamw_update": adamw.adamw_update,
}


def describe() -> str:
    gemm = {"own": "our own GEMM", "blas": "BLAS"}[products.chosen_gemm()]
    return f"Numba, {INSTRUCTIONS}, {THREADS} thread(s), products by {gemm}"
