"""What a ladder of slopes means: the backward is right, it is wrong, or nobody could tell."""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from minibert.gradcheck.slopes import Slope

KINK = (
    "sits on a kink, where the function is not differentiable, as at a tie or at ReLU's zero.",
    "check at other inputs, such as random ones.",
)
EDGE = (
    "is at the edge of the function's domain: a step to one side, the output is not finite.",
    "check at inputs further inside it.",
)
ROUNDING = (
    "has a slope that no step can measure, since too much precision is lost to rounding.",
    "look for a cast to float32, for huge or saturated numbers, or for a very steep function.",
)
SCATTERED = (
    "disagrees with finite differences as a whole, but no one element could be blamed.",
    "check at a smaller size.",
)


class Bound(NamedTuple):
    """How far a claimed slope may lie from the measured one."""

    gap: float
    # If strict, rounding counts against the backward, so that a pass is proof. If not, it counts
    # in its favour: that is for a second look, in which only a clear mistake matters.
    strict: bool = True
    first: tuple[int, ...] = ()  # the steps to try before the usual ones, as powers of ten

    def holds(self, slope: Slope) -> bool:
        if not self.strict:
            return slope.gap <= self.gap + (100 * slope.noise if slope.noise < math.inf else 0)
        if not self.gap:  # the claim is that nothing has any gradient
            return not slope.moved and slope.gap + slope.noise < 1e-6
        return slope.gap + slope.noise <= self.gap


def agreeing(ladder: Iterable[Slope], bound: Bound) -> Slope | None:
    """The first step at which the claim holds. Give up once two steps agree on something else."""
    tried: list[Slope] = []
    for slope in ladder:
        if bound.holds(slope):
            return slope
        if any(100 * _spread(slope, other) < slope.gap - bound.gap for other in tried):
            return None
        tried.append(slope)
    return None


def diagnose(ladder: Sequence[Slope], bound: Bound) -> Slope | tuple[str, str]:
    """For one element whose claim holds at no step: its true slope, or what is in the way."""
    ladder = sorted(ladder, key=lambda slope: slope.power)
    if math.isnan(ladder[0].measured):
        return EDGE
    defined = [slope for slope in ladder if not math.isnan(slope.measured)]
    pairs = list(pairwise(_with_seen_noise(slope, defined) for slope in defined))
    if len(pairs) > 2 and all(_is_jump(*pair) for pair in pairwise(defined[:4])):
        return KINK
    if not pairs:
        return EDGE
    short, long = min(pairs, key=lambda pair: _spread(*pair))
    # Short steps may agree with each other only because a part in float32 does not notice them.
    nearest = min(slope.gap + slope.noise for slope in defined)
    is_supported = nearest < 0.03 * min(short.gap, abs(short.claimed))
    spread, rounding = _spread(short, long), min(s.noise for s in defined if s.power <= short.power)
    is_steady = spread <= max(0.1 * abs(short.measured), 1e11 * rounding, 1e-12)
    is_too_faint = not short.moved and abs(short.claimed) < 1e-13
    if is_supported or is_too_faint or not is_steady or short.gap < bound.gap + 10 * spread:
        return ROUNDING if len(defined) == len(ladder) else EDGE
    # On a smooth curve, the slopes on the two sides close up as the step shrinks. On a kink, never.
    if short.bend > 1e-3 * short.gap and 0.5 * long.bend < short.bend < 2 * long.bend:
        return KINK
    return short


def _spread(a: Slope, b: Slope) -> float:
    return abs(a.measured - b.measured) + a.noise + b.noise


def _with_seen_noise(slope: Slope, ladder: Sequence[Slope]) -> Slope:
    """Rounding inside the function shows at shorter steps, where it is that much larger."""
    seen = [
        abs(other.measured - slope.measured) * 10.0 ** (other.power - slope.power)
        for other in ladder
        if other.power < slope.power
    ]
    return slope._replace(noise=slope.noise + 3 * max(seen, default=0))


def _is_jump(short: Slope, long: Slope) -> bool:
    """The loss changes by the same amount, however short the step; and by more than float32's."""
    change, other = (slope.measured * 10.0**slope.power for slope in (short, long))
    return abs(short.measured) > 1e10 * short.noise and abs(change - other) < 0.01 * abs(change)
