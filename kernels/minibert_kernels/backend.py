"""What minibert may ask of a backend. The defaults are the answers of the NumPy reference."""

from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from types import MappingProxyType
from typing import Any, TypeAlias

import numpy as np

from minibert_kernels import bfloat16, int8
from minibert_kernels.interface import Array, Parameter

Kernels: TypeAlias = Mapping[str, Callable[..., Any]]  # by the operation that each replaces


class Backend:
    name = "numpy"
    kernels: Mapping[str, Kernels] = MappingProxyType(  # for each precision
        {"float32": {}, "mixed": {"matmul": bfloat16.matmul}, "int8": {"linear": int8.linear}}
    )
    on_device = False  # do its arrays live outside the host's memory?
    emulated = False  # if so, it is slow, and its checks use small sizes
    keeps_attention_weights = True  # does its backward pass need the T x T matrices?
    batch_tokens = 2048  # in a batch for inference: enough to keep its products efficient

    def describe(self) -> str:
        """What it runs on."""
        return "the NumPy reference"

    def rounding(self, precision: str) -> str:
        """What a product's inputs may be rounded to: float32, tf32, float16, bfloat16 or int8."""
        return "bfloat16" if precision == "mixed" else precision

    def why_no_faster(self, precision: str) -> str:
        """The reason, if a narrow precision only rounds here, and saves no time."""
        return "" if precision == "float32" or self.on_device else "NumPy has no arithmetic for it"

    def for_rows(self, kernels: Kernels, rows: Array, weights: Collection[Parameter]) -> Kernels:
        """Kernels that may skip all but these rows, where they multiply by one of these weights."""
        return kernels

    def expect(self, rows: Iterable[Array], others: Iterable[Array]) -> None:
        """A hint that the kernels will soon be given these integers: rows of tables, and others."""

    def place(self, x: Any) -> Array:
        """x, where this backend's arrays live."""
        return x.get() if hasattr(type(x), "__cuda_array_interface__") else np.asarray(x)

    def synchronize(self) -> None:
        """Wait until all the work so far is done."""

    def memory(self) -> int | None:
        """The bytes that this process can have on the device. None stands for the host's."""
        return None

    def all_reduce_for(
        self, rank: int, size: int, from_first: Callable[[bytes], bytes]
    ) -> Callable[[Array], None] | None:
        """A function that sums an array over a job's ranks, in place. None leaves that to MPI."""
        return None

    def checking(self) -> AbstractContextManager[None]:
        """A block in which the kernels' missed and stray writes show, for the conformance suite."""
        return nullcontext()

    def explain(self, error: BaseException) -> str:
        """The cause and the remedy, for a failure of its first use."""
        return f"{type(error).__name__}: {error}"

    def roofline(self) -> tuple[float, float] | None:
        """The most operations, and bytes, a second. None if it is not worth timing."""
        return None

    def time_rungs(self) -> list[dict[str, Any]]:
        """The timings of the teaching kernels that run on it."""
        return []


def load() -> Backend:
    return Backend()
