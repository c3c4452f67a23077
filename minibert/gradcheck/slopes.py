"""Central differences along a direction, and how far each can be trusted.

Move some elements of x by h v, for a random v. The loss sum(dy * y) must then change at the rate
sum(dx * v). A mistake in any one of those elements spoils the sum, so two forward passes test them
all. No one step h suits every function: a long one crosses kinks and bends, and a short one drowns
in rounding. So there is a ladder of steps, each a power of ten.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import NamedTuple, TypeAlias

import numpy as np

from minibert.arrays import Array
from minibert.gradcheck.call import Call

Elements: TypeAlias = Array | slice  # of the flattened tensor
OUT_OF_DOMAIN = ArithmeticError, AssertionError, ValueError  # how a function refuses a value
_LADDER = (-5, -6, -4, -7, -3, -8, -2, -9, -1, -10)  # powers of ten, the likeliest first


class ModifiedInPlace(Exception):
    """Its argument is the name of what was modified."""


class Slope(NamedTuple):
    """The rate at which the loss changes along one direction, at one step."""

    power: int  # the step is 10 ** power
    claimed: float  # by the backward
    measured: float  # NaN where the function is not defined
    noise: float  # what rounding may have added to that
    bend: float  # how far the slopes on the two sides differ
    moved: bool  # whether any output changed at all

    @property
    def gap(self) -> float:
        return abs(self.claimed - self.measured)


class Tensor:
    """One input or parameter of a call, with the gradient that its backward claims."""

    def __init__(self, call: Call, name: str, gradient: Array, y: Array, dy: Array) -> None:
        self.call, self.name, self.gradient, self.y, self.dy = call, name, gradient, y, dy
        self._parameter = call.parameters.get(name)
        self.shape, self.values = self._current().shape, self._current().flatten()

    def slopes(self, elements: Elements, direction: Array, first: Sequence[int]) -> Iterator[Slope]:
        """At each step of the ladder, as it stands and scaled to the elements' size."""
        x = np.abs(self.values[elements])
        size = float(x.max(initial=0, where=np.isfinite(x)))
        order = round(math.log10(size)) if size > 1e-200 else 0
        powers = [power + shift for power in _LADDER for shift in (0, order)]
        longest = max(powers)
        for power in dict.fromkeys([*first, *powers]):
            if 10.0**power > 1e-12 * size:
                slope = self._slope(elements, direction, power)
                # If even the longest step moves nothing, the slope is zero. And a step too short
                # for float32 proves nothing, since the function may compute in that.
                if not slope.moved and (power == longest or 10.0**power < 1e-6 * size):
                    slope = slope._replace(noise=0.0 if power == longest else math.inf)
                yield slope

    def _slope(self, elements: Elements, direction: Array, power: int) -> Slope:
        x, step, y, dy = self.values[elements], 10.0**power, self.y, self.dy
        high, low = x + step * direction, x - step * direction
        above, below = self._output_at(elements, high), self._output_at(elements, low)
        taken = np.where(np.isfinite(x), high - low, 2 * step * direction)  # after rounding
        claimed = np.vdot(self.gradient.reshape(-1)[elements], taken) / (2 * step)
        measured = np.vdot(above - below, dy) / (2 * step)
        moved = (above != y) | (below != y)
        # An output that has not moved has no rounding error, unless none has: then that may be why.
        rounded = (dy * y)[moved] if moved.any() else dy * y
        epsilon = np.finfo(y.dtype).eps if y.dtype.kind == "f" else 0
        noise = epsilon * np.linalg.norm(rounded) / step
        bend = np.linalg.norm(dy * ((above - y) + (below - y))) / step
        slope = float(measured) if np.isfinite(measured) else math.nan
        return Slope(power, float(claimed), slope, float(noise), float(bend), bool(moved.any()))

    def _output_at(self, elements: Elements, values: Array) -> Array:
        self._write(elements, values)
        try:
            y, _ = self.call.forward()
        except OUT_OF_DOMAIN:
            y = np.full(self.y.shape, np.nan)
        if not np.array_equal(self._current().reshape(-1)[elements], values, equal_nan=True):
            raise ModifiedInPlace(self.name)
        self._write(elements, self.values[elements])
        return np.asarray(y, float) if y.shape == self.y.shape else np.full(self.y.shape, np.nan)

    def _current(self) -> Array:
        return self._parameter.value if self._parameter else self.call.inputs[self.name]

    def _write(self, elements: Elements, values: Array) -> None:
        parameter = self._parameter
        with parameter.edit() if parameter else nullcontext(self.call.inputs[self.name]) as x:
            x.reshape(-1)[elements] = values
