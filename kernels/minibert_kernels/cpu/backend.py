"""The table of the `cpu` backend's kernels."""

from collections.abc import Callable
from types import MappingProxyType
from typing import Any

from minibert_kernels.backend import Backend
from minibert_kernels.cpu import (
    adamw,
    attention,
    embedding,
    feed_forward,
    geglu,
    norm,
    products,
    quantized,
    rotary,
    softmax,
)
from minibert_kernels.cpu.buffers import checking
from minibert_kernels.cpu.machine import BYTE_PRODUCTS, GEMM, INSTRUCTIONS, THREADS
from minibert_kernels.cpu.roofline import roofline

KERNELS: dict[str, Callable[..., Any]] = {
    "matmul": products.matmul,
    "linear": products.linear,
    "embedding": embedding.embedding,
    "take_rows": embedding.take_rows,
    "softmax": softmax.softmax,
    "cross_entropy": softmax.cross_entropy,
    "attention": attention.attention,
    "local_attention": attention.local_attention,
    "rotary": rotary.rotary,
    "geglu": geglu.geglu,
    "gelu": feed_forward.gelu,
    "gelu_tanh": feed_forward.gelu_tanh,
    "feed_forward": feed_forward.feed_forward,
    "dropout": norm.dropout,
    "layer_norm": norm.layer_norm,
    "add_and_norm": norm.add_and_norm,
    "gradient_norm": adamw.gradient_norm,
    "adamw_update": adamw.adamw_update,
}
# Without its fused kernel, the feed-forward network calls `linear` like everything else.
INT8 = {k: f for k, f in KERNELS.items() if k != "feed_forward"} | {"linear": quantized.linear}


class Cpu(Backend):
    name = "cpu"
    kernels = MappingProxyType({"float32": KERNELS, "int8": INT8})
    keeps_attention_weights = False
    checking = staticmethod(checking)
    roofline = staticmethod(roofline)

    def describe(self) -> str:
        gemm = {"own": "our own GEMM", "blas": "BLAS"}[GEMM]
        return (
            f"Numba, {INSTRUCTIONS}, {THREADS} thread(s), products by {gemm}, {BYTE_PRODUCTS} int8"
        )
