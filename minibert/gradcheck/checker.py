"""The gradient checker: nudge each number, and see whether the output moves as backward says."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from minibert.arrays import Array
from minibert.backends import current_backend
from minibert.gradcheck.call import Call
from minibert.gradcheck.report import Finding, Report, close, compare
from minibert.messages import MinibertError

_STEP = 1e-5


def check_gradients(
    function: Callable[..., Any],
    *args: Any,
    name: str | None = None,
    tolerance: float = 1e-6,
    samples: int = 200,
    randomize: bool = True,
    seed: int = 0,
) -> Report:
    """Check `output, backward = function(*args)` against central differences, in float64.

    `backward(dy)` must return a gradient for each floating-point array in `args`, and add into the
    `.grad` of each Parameter in them. The check works on copies. It redraws the parameters unless
    `randomize` is off, since ones and zeros hide mistakes, and tries at most `samples` elements of
    each tensor. To check with dropout on, pass a Noise, or a Batch with keys.
    """
    if (backend := current_backend()).on_device:
        raise MinibertError(
            f"Gradients are checked in float64 on the CPU; leave use({backend.name!r}) first."
        )
    rng, call = np.random.default_rng(seed), Call(function, args, np.float64)
    if not call.inputs and not call.parameters:
        raise MinibertError("Nothing to check: pass floating-point arrays or Parameters.")
    for parameter in call.parameters.values() if randomize else ():
        with parameter.edit() as value:
            value[...] = 0.3 * rng.standard_normal(value.shape)
    name = name or getattr(function, "__name__", "function")
    before = {key: x.copy() for key, x in call.inputs.items()}
    y, _ = call.forward()
    # A random dy, because with all ones a softmax's gradient is zero whatever its backward does.
    dy = rng.standard_normal(y.shape) if y.ndim else np.array(rng.uniform(0.5, 2))
    handed = dy.copy()
    analytic = call.gradients(handed)
    for key, was, now in [("dy", dy, handed), *((k, before[k], call.inputs[k]) for k in before)]:
        if not np.array_equal(was, now, equal_nan=True):
            finding = Finding(key, np.inf, "was modified in place.", "others may still need it.")
            return Report(name, tolerance, (finding,))
    if not np.array_equal(y, call.forward()[0], equal_nan=True):
        raise MinibertError("The function's output changes from call to call; fix its randomness.")

    twice = call.add_gradients(dy)
    numeric = {key: _differences(call, key, dy, analytic[key], samples, rng) for key in analytic}
    # Some gradients are zero in theory, such as the key bias's: judge them beside the others.
    floor = 1e-3 * max(float(np.abs(np.nan_to_num(x)).max(initial=0)) for x, _ in numeric.values())
    findings = []
    for key, (wanted, known) in numeric.items():
        finding = compare(key, analytic[key], wanted, floor, known)
        if finding.error <= tolerance and key in call.parameters:
            again = compare(key, twice[key], 2 * wanted, 2 * floor, known)
            if again.error > tolerance:
                finding = replace(again, hint="missing accumulation: add into .grad with +=.")
        elif finding.error > tolerance and _rows_are_lost(analytic[key], wanted, known, dy):
            hint = "missing accumulation: repeated indices overwrite each other; use np.add.at."
            finding = replace(finding, hint=hint)
        findings.append(finding)
    return Report(name, tolerance, tuple(findings))


def _differences(
    call: Call, key: str, dy: Array, analytic: Array, samples: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The gradient of sum(output * dy) for one tensor, and which of its elements were tried."""
    parameter = call.parameters.get(key)
    with parameter.edit() if parameter else nullcontext(call.inputs[key]) as x:
        gradient, known = np.zeros(x.shape), np.zeros(x.shape, bool)
        known.flat[rng.permutation(x.size)[:samples]] = True
        if analytic.shape == x.shape and x.size:  # a sample could miss all of a sparse gradient
            known.flat[np.abs(analytic).argmax()] = True
        for index in np.flatnonzero(known):
            original = x.flat[index]
            x.flat[index] = original + _STEP
            above, _ = call.forward()
            x.flat[index] = original - _STEP
            below, _ = call.forward()
            x.flat[index] = original
            gradient.flat[index] = ((above - below) * dy).sum() / (2 * _STEP)
    return gradient, known


def _rows_are_lost(got: Array, wanted: Array, known: Array, dy: Array) -> bool:
    """Is each wrong row just one row of dy, where it should be the sum of several?"""
    if got.shape != wanted.shape or got.ndim != 2 or got.shape[1:] != dy.shape[1:]:
        return False
    wrong = got[(~np.isclose(got, wanted) & known).any(axis=1)]
    return len(wrong) > 0 and all(any(close(row, other) for other in dy) for row in wrong)
