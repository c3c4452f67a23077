"""The table of the `cpu` backend's kernels."""

from collections.abc import Callable
from functools import partial, update_wrapper
from types import MappingProxyType
from typing import Any

from minibert_kernels.backend import Backend
from minibert_kernels.cpu import (
    adamw,
    attention,
    embedding,
    feed_forward,
    geglu,
    mixed,
    norm,
    products,
    quantized,
    rotary,
    softmax,
)
from minibert_kernels.cpu.buffers import checking
from minibert_kernels.cpu.machine import BYTE_PRODUCTS, GEMM, HAS_BFLOAT16, INSTRUCTIONS, THREADS
from minibert_kernels.cpu.roofline import roofline
from minibert_kernels.cpu.some_rows import for_rows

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


def _given(name: str, **arguments: Any) -> dict[str, Callable[..., Any]]:
    return {name: update_wrapper(partial(KERNELS[name], **arguments), KERNELS[name])}


MIXED = KERNELS | {"matmul": mixed.matmul}
INT8 = KERNELS.copy()
for _name in "linear", "feed_forward":
    MIXED |= _given(_name, products=mixed.PRODUCTS)
    INT8 |= _given(_name, products=quantized.PRODUCTS)
for _name in "attention", "local_attention":
    MIXED |= _given(_name, kernels=mixed.ATTENTION)


class Cpu(Backend):
    name = "cpu"
    kernels = MappingProxyType({"float32": KERNELS, "mixed": MIXED, "int8": INT8})
    keeps_attention_weights = False
    checking = staticmethod(checking)
    for_rows = staticmethod(for_rows)
    roofline = staticmethod(roofline)

    def describe(self) -> str:
        gemm = {"own": "our own GEMM", "blas": "BLAS"}[GEMM]
        narrow = f"{'native' if HAS_BFLOAT16 else 'emulated'} bfloat16, {BYTE_PRODUCTS} int8"
        return f"Numba, {INSTRUCTIONS}, {THREADS} thread(s), products by {gemm}, {narrow}"

    def why_no_faster(self, precision: str) -> str:
        lacking = {"mixed": not HAS_BFLOAT16, "int8": BYTE_PRODUCTS == "portable"}.get(precision)
        reason = f"the kernels have no {self.rounding(precision)} instruction for this processor"
        return reason if lacking else ""
