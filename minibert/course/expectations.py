"""What checks are written with. Each raises an AssertionError, whose message the student reads."""

import reprlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from minibert.gradcheck.checker import check_gradients
from minibert.gradcheck.report import compare

_brief = reprlib.Repr()
_brief.maxlist = _brief.maxtuple = 16
_brief.maxstring = 80


def expect(
    what: str,
    got: Any,
    wanted: Any,
    mistakes: Mapping[str, Any] | None = None,
    *,
    tolerance: float = 1e-7,
) -> None:
    """Fail unless `got` is `wanted`: arrays and floats within a tolerance, the rest exactly.

    `mistakes` maps a hint to the answer that its mistake would give.
    """
    if problem := _difference(what, got, wanted, tolerance):
        for hint, answer in (mistakes or {}).items():
            if not _difference(what, got, answer, tolerance):
                problem = f"{problem.partition(' Hint: ')[0]} Hint: {hint}"
                break
        raise AssertionError(problem)


def expect_gradients(
    function: Callable[..., Any], *args: Any, hints: Mapping[str, str] | None = None
) -> None:
    """Fail unless the backward of `function(*args)` agrees with finite differences.

    `hints` maps an argument's name to advice, for an error in its gradient that has no pattern.
    """
    report = check_gradients(function, *args, samples=6, randomize=False, tolerance=1e-5)
    lines = []
    for finding in report.findings:
        if not finding.error <= report.tolerance:
            hint = finding.hint or (hints or {}).get(finding.tensor)
            if "constant factor" in finding.hint and np.ndim(function(*args)[0]) == 0:
                hint = f"{hint} Is it multiplied by dloss, and divided as the loss is?"
            subject = (
                "" if "in place" in finding.detail or not finding.judged else "The gradient of "
            )
            lines.append(f"{subject}{finding.tensor}: {finding.detail}")
            lines[-1] += f" Hint: {hint}" if hint else ""
    if lines:
        raise AssertionError("\n".join(lines[-3:]))  # the latest are nearest the cause


def _difference(what: str, got: Any, wanted: Any, tolerance: float) -> str | None:
    if not isinstance(wanted, np.ndarray | float):
        if _plain(got) == _plain(wanted):
            return None
        return f"{what}: got {_shown(got)}, not {_shown(wanted)}."
    if not isinstance(got, np.ndarray | float | int) or np.asarray(got).dtype.kind not in "biuf":
        kind = "an array" if np.ndim(wanted) else "a number"
        return f"{what}: got {_brief.repr(got)}, which is not {kind}."
    finding = compare(what, np.asarray(got, float), np.asarray(wanted, float), floor=1e-9)
    return None if finding.error <= tolerance else str(finding).replace("element [] is", "got")


def _shown(value: Any) -> str:
    plain = _plain(value)
    return _brief.repr(tuple(plain) if isinstance(value, tuple) else plain)


def _plain(value: Any) -> Any:
    """A list, a tuple and an array with the same items are the same answer."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value
