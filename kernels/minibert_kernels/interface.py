"""All that a kernel knows of its caller."""

import logging
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Result: TypeAlias = tuple[Any, Callable[..., Any]]  # the output and its backward
Noise: TypeAlias = tuple[float, Array] | None  # the dropout rate, and a uint32 key for each row
Segment: TypeAlias = tuple[int, int, float, float]  # start, stop, rate, decay
Step: TypeAlias = tuple[int, float, float, float, float, float]  # number, lr, clip, betas, eps
_Function = TypeVar("_Function", bound=Callable[..., Any])

log = logging.getLogger("minibert.kernels")


class Parameter(Protocol):
    grad: Array
    shape: tuple[int, ...]

    @property
    def value(self) -> Array: ...

    @property
    def version(self) -> int: ...


Dense: TypeAlias = tuple[Parameter, Parameter]  # weight, bias
Norm: TypeAlias = tuple[Parameter, Parameter, float]  # gamma, beta, eps
Layer: TypeAlias = tuple[Dense, Dense, Norm, Dense, Dense, Norm]  # as in `LayerWeights`


class Run(Protocol):
    """What the model tells its layers, for a kernel that runs them all."""

    @property
    def batch(self) -> Any:
        """Its `lengths`, `keys` and `inference`."""

    @property
    def config(self) -> Any:
        """Its `heads`, `activation`, `dropout` and `attention_dropout`."""


def covers(*operations: str) -> Callable[[_Function], _Function]:
    """List what a fused kernel does itself. If the user replaces one, the kernel steps aside."""

    def mark(kernel: _Function) -> _Function:
        kernel.covers = operations  # type: ignore[attr-defined]
        return kernel

    return mark


def blocks(size: int, per_block: int) -> int:
    return -(-size // per_block)


def dropout_constants(noise: Noise) -> tuple[int, float]:
    """A value survives if its hash is at least the first, and is then multiplied by the second."""
    rate = noise[0] if noise else 0.0
    return int(rate * 2**32), 1 / (1 - rate)


def chunks(segments: Sequence[Segment], size: int, longest: int) -> tuple[Array, Array]:
    """Cut the optimiser's segments into pieces: each one's (start, stop), and its (rate, decay)."""
    rows = [
        (at, min(at + longest, stop, size), rate, decay)
        for start, stop, rate, decay in segments
        for at in range(max(start, 0), stop, longest)
    ]
    return np.array([r[:2] for r in rows], np.int64), np.array([r[2:] for r in rows], np.float32)


def adamw_constants(step: Step) -> tuple[float, ...]:
    """A kernel's lr, clip, gain1, gain2, eps, correction1 and correction2."""
    number, lr, clip, beta1, beta2, eps = step
    return lr, clip, 1 - beta1, 1 - beta2, eps, 1 / (1 - beta1**number), 1 / (1 - beta2**number)
