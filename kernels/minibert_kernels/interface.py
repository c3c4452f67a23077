"""All that a kernel knows of its caller."""

import logging
from collections.abc import Callable
from typing import Any, Protocol, TypeAlias, TypeVar

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Result: TypeAlias = tuple[Any, Callable[..., Any]]  # the output and its backward
Noise: TypeAlias = tuple[float, Array] | None  # the dropout rate, and a uint32 key for each row
_Function = TypeVar("_Function", bound=Callable[..., Any])

log = logging.getLogger("minibert.kernels")


class Parameter(Protocol):
    grad: Array

    @property
    def value(self) -> Array: ...

    @property
    def version(self) -> int: ...


def covers(*operations: str) -> Callable[[_Function], _Function]:
    """List what a fused kernel does itself. If the user replaces one, the kernel steps aside."""

    def mark(kernel: _Function) -> _Function:
        kernel.covers = operations  # type: ignore[attr-defined]
        return kernel

    return mark


def dropout_constants(noise: Noise) -> tuple[int, float]:
    """A value survives if its hash is at least the first, and is then multiplied by the second."""
    rate = noise[0] if noise else 0.0
    return int(rate * 2**32), 1 / (1 - rate)
