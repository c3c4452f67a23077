"""See the same parameters in another shape, under other names or on another device."""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise

from minibert.arrays import Array
from minibert.parameters import Buffers, Parameter, Parameters, _view, span_of


def joined(*parts: Parameter) -> Parameter:
    """Neighbours as one taller tensor, without a copy: Q, K and V become (3H, H)."""
    if any(span_of(a).stop != span_of(b).start for a, b in pairwise(parts)):
        raise ValueError(f"{parts} do not lie side by side")
    first, rows = parts[0], sum(part.shape[0] for part in parts)
    return _view(first._buffers, span_of(first).start, (rows, *first.shape[1:]))


def rows_from(table: Parameter, row: int) -> Parameter:
    """`table[row:]`, without a copy."""
    start = span_of(table).start + row * math.prod(table.shape[1:])
    return _view(table._buffers, start, (table.shape[0] - row, *table.shape[1:]))


def reshaped(parameter: Parameter, shape: tuple[int, ...]) -> Parameter:
    """The same numbers in another shape, without a copy."""
    return _view(parameter._buffers, span_of(parameter).start, shape)


def also_without(parameters: Parameters, prefix: str) -> Parameters:
    """The same parameters, in which those that start with `prefix` answer to the rest too."""
    view = copy.copy(parameters)
    view._named = {**parameters, **{name.removeprefix(prefix): p for name, p in parameters.items()}}
    return view


def beside(parameters: Parameters, others: Parameters) -> Parameters:
    """The same parameters and `flat`, among which a model also finds the rest of `others`."""
    view = copy.copy(parameters)
    view._named = {**others, **parameters}
    return view


def move(parameter: Parameter, place: Callable[[Array], Array]) -> None:
    """To a GPU or back, with everything that shares its buffers."""
    buffers = parameter._buffers
    if (values := place(buffers.values)) is not buffers.values:
        buffers.values, buffers.version = values, buffers.version + 1
        buffers.grads = None if buffers.grads is None else place(buffers.grads)


def buffers_of(parameter: Parameter) -> Buffers:
    """What a parameter shares with the rest of its model."""
    return parameter._buffers


@contextmanager
def on_loan(parameter: Parameter, copy: Callable[[Array], Array]) -> Iterator[None]:
    """For a block, its buffers hold a copy of their values and no gradients."""
    buffers = parameter._buffers
    values, grads = buffers.values, buffers.grads
    try:
        buffers.values, buffers.grads, buffers.version = copy(values), None, buffers.version + 1
        yield
    finally:
        buffers.values, buffers.grads, buffers.version = values, grads, buffers.version + 1
