"""Weights and their gradients, as views into two flat buffers.

A kernel for clipping or AdamW, or a sum across machines, is then a single pass over one array.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from minibert.arrays import Array, Shape

# The gradient checker listens here, to find every parameter that a function uses.
ON_USE: ContextVar[Callable[["Parameter"], None] | None] = ContextVar("on_use", default=None)


@dataclass
class Buffers:
    values: Array
    grads: Array | None = None  # inference never allocates them
    version: int = 0
    open_edits: int = 0
    frozen: bool = False  # then whatever is added into a `.grad` is thrown away


class Parameter:
    """A trainable tensor. Operations read `.value` and add into `.grad`."""

    def __init__(self, value: ArrayLike) -> None:
        array = np.array(value, order="C")
        floats = array if array.dtype.kind == "f" else array.astype(np.float64)
        self._buffers, self._span = Buffers(floats.reshape(-1)), slice(0, array.size)
        self.shape: Shape = array.shape

    @property
    def value(self) -> Array:
        """The weights, read-only: change them inside `edit()`."""
        return _locked(self._used().values[self._span].reshape(self.shape))

    @property
    def grad(self) -> Array:
        """The sum of the gradients since the last update."""
        buffers = self._used()
        if buffers.frozen:
            return np.zeros_like(self.value)
        if buffers.grads is None:
            buffers.grads = np.zeros_like(buffers.values)
        return buffers.grads[self._span].reshape(self.shape)

    @grad.setter
    def grad(self, gradient: ArrayLike) -> None:
        self.grad[...] = gradient

    @contextmanager
    def edit(self) -> Iterator[Array]:
        """Yield the weights for writing: `with weight.edit() as value: value -= 0.1 * ...`."""
        value = self._used().values[self._span].reshape(self.shape)
        self._buffers.open_edits += 1
        try:
            yield value
        finally:
            _locked(value)
            self._buffers.open_edits -= 1
            self._buffers.version += 1

    @property
    def version(self) -> int:
        """Changes whenever the weights may have, so that a kernel knows its own copy is stale."""
        if self._buffers.open_edits:
            self._buffers.version += 1
        return self._buffers.version

    def __repr__(self) -> str:
        return f"Parameter(shape={self.shape}, dtype={self.value.dtype})"

    def _used(self) -> Buffers:
        if listener := ON_USE.get():
            listener(self)
        return self._buffers


class Constant(Parameter):
    """Stands where a model has no tensor, as zeros do for a missing bias. It is never trained."""


class Parameters(Mapping[str, Parameter]):
    """Named parameters that lie end to end in `flat`, in the order given. They start at zero."""

    def __init__(self, shapes: Mapping[str, Shape], dtype: DTypeLike = np.float32) -> None:
        size = sum(map(math.prod, shapes.values()))
        self.flat = _view(Buffers(np.zeros(size, dtype)), 0, (size,))
        self._named: dict[str, Parameter] = {}
        start = 0
        for name, shape in shapes.items():
            self._named[name] = _view(self.flat._buffers, start, shape)
            start += math.prod(shape)

    def __getitem__(self, name: str) -> Parameter:
        return self._named[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._named)

    def __len__(self) -> int:
        return len(self._named)


def span_of(parameter: Parameter) -> slice:
    """Where a parameter lies in the flat buffers."""
    return parameter._span


def _view(buffers: Buffers, start: int, shape: Shape) -> Parameter:
    view = Parameter.__new__(Parameter)
    view._buffers, view._span, view.shape = buffers, slice(start, start + math.prod(shape)), shape
    return view


def _locked(view: Array) -> Array:
    if isinstance(view, np.ndarray):  # an array on a GPU has no such flag
        view.flags.writeable = False
    return view
