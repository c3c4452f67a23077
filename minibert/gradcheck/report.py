"""How far a tensor is from what it should be, and what the pattern of the error suggests."""

import contextvars
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from minibert.arrays import Array, Shape
from minibert.messages import MinibertError

ALL_ZEROS = "it is all zeros, so nothing ever reached it."
NOT_FINITE = "look for a division by zero, or an overflow."


@dataclass(frozen=True)
class Finding:
    tensor: str
    error: float
    detail: str  # the worst element, or what else is wrong
    hint: str = ""
    judged: bool = True  # False if the check could not tell right from wrong

    def __str__(self) -> str:
        return f"{self.tensor}: {self.detail}" + (f" Hint: {self.hint}" if self.hint else "")


@dataclass(frozen=True)
class Report:
    """The result of a check. It is true if the check passed, so `assert report, report` works."""

    name: str
    tolerance: float
    findings: tuple[Finding, ...]  # one for each tensor

    @property
    def error(self) -> float:
        return float(np.max([finding.error for finding in self.findings]))  # which keeps a NaN

    @property
    def passed(self) -> bool:
        return self.error <= self.tolerance

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        failures = [finding for finding in self.findings if not finding.error <= self.tolerance]
        failures.sort(key=lambda finding: finding.judged)
        verdict = f"ok, error {self.error:.1e}"
        if failures:
            error = np.max([finding.error for finding in failures if finding.judged], initial=0)
            verdict = f"FAILED, error {error:.1e}" if failures[-1].judged else "NOT JUDGED"
        lines = [f"{self.name}: {verdict}"]
        lines += [f"  {failure}" for failure in failures[-8:]]  # the latest are nearest the cause
        if len(failures) > 8:
            lines.append(f"  ...and {len(failures) - 8} tensors before these")
        lines += [f"  {one}" for one in self.findings if not one.judged and one not in failures]
        return "\n".join(lines)


class Reports(Iterator[Report]):
    """A suite's reports, each made when it is first asked for. True if every one of them passes.

    The checks run under the `use` that was in force when the suite was called.
    """

    def __init__(self, checks: Iterator[Report]) -> None:
        self._checks, self._context = checks, contextvars.copy_context()
        self._made: list[Report] = []
        self._cursor, self._stopped = iter(self), False

    def __iter__(self) -> Iterator[Report]:
        index = 0
        while index < len(self._made) or self._make_one():
            yield self._made[index]
            index += 1

    def __next__(self) -> Report:
        return next(self._cursor)

    def __bool__(self) -> bool:
        return all(self) and bool(self._made)

    def __repr__(self) -> str:
        failed = [repr(report) for report in self if not report]
        count = len(self._made)
        return "\n".join([*failed, f"{count - len(failed)} of {count} checks pass."])

    def _make_one(self) -> bool:
        if self._stopped:  # by an exception: the checks that never ran have not passed
            raise MinibertError("This suite was interrupted; call it again.")
        self._stopped = True
        report = self._context.run(next, self._checks, None)
        self._made += [] if report is None else [report]
        self._stopped = False
        return report is not None


def compare(name: str, got: Array, wanted: Array, floor: float) -> Finding:
    """The largest difference, over the tensor's largest value or `floor` if that is more.

    Dividing element by element would fail on rounding noise, wherever a gradient is near zero.
    """
    if got.shape != wanted.shape:
        hint = "it is transposed." if got.ndim > 1 and got.mT.shape == wanted.shape else ""
        return Finding(name, math.inf, f"has shape {got.shape}, not {wanted.shape}.", hint)
    if not wanted.size:
        return Finding(name, 0.0, "is empty.")
    broken = ~(np.isfinite(got) & np.isfinite(wanted))
    gaps = np.abs(np.where(broken, 0, got) - np.where(broken, 0, wanted))
    worst = int((broken if broken.any() else gaps).argmax())
    detail = f"{element(worst, got.shape)} is {got.flat[worst]:.8g}, not {wanted.flat[worst]:.8g}."
    if broken.any():
        return Finding(name, math.inf, detail, NOT_FINITE)
    scale = max(float(np.abs(wanted).max()), floor, 1e-300)
    hint = pattern(got, wanted, np.ones(wanted.shape, bool))
    return Finding(name, float(gaps.max()) / scale, detail, hint)


def element(index: int, shape: Shape) -> str:
    return f"element {[int(i) for i in np.unravel_index(index, shape)]}"


def close(a: Array, b: Array) -> bool:
    return bool(np.abs(a - b).max() <= 1e-5 * np.abs(b).max())


def pattern(got: Array, wanted: Array, known: Array) -> str:
    """The mistake that the `known` elements of `wanted` point to, if there is one."""
    a, b = got[known].astype(float), wanted[known].astype(float)
    if close(a, b) or not b.any():
        return ""
    if not a.any():
        return "" if got.any() else ALL_ZEROS
    factor = float(a @ b / (b @ b))
    if close(a, -b):
        return "the sign is wrong."
    several = (np.abs(b) > 1e-5 * np.abs(b).max()).sum() > 1  # any one number is off by a factor
    if (several or wanted.size == 1) and close(a, factor * b) and f"{factor:.4g}" != "1":
        return f"it is off by a constant factor, {factor:.4g} times what it should be."
    if got.ndim > 1 and got.mT.shape == got.shape and close(got.mT[known], b):
        return "it is transposed."
    return ""
