"""The gradient checker: nudge the numbers, and see whether the output moves as backward says."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from minibert.architectures.model import Model
from minibert.arrays import Array
from minibert.backends import current_backend
from minibert.gradcheck.call import Call
from minibert.gradcheck.held import held_parameters, idle_models, learning
from minibert.gradcheck.report import ALL_ZEROS, Finding, Report, compare, element
from minibert.gradcheck.search import Search
from minibert.gradcheck.slopes import OUT_OF_DOMAIN, ModifiedInPlace, Tensor
from minibert.messages import MinibertError
from minibert.parameters import Parameter

_TAKEN_AS_FROZEN = "is in a model that gets no gradient at all, which is taken to be frozen."
_OVERWRITES = "missing accumulation: add into .grad with +=."
_NOT_LINEAR = "a backward is linear in dy, so it never clips dy or looks at its sign."
_REMEMBERS = "it changes from call to call; use the forward's random numbers, and no older state."


def check_gradients(
    function: Callable[..., Any],
    *args: Any,
    name: str | None = None,
    tolerance: float = 1e-6,
    samples: int = 200,
    randomize: bool = True,
    seed: int = 0,
    frozen: Iterable[Parameter | Model] = (),
) -> Report:
    """Check `output, backward = function(*args)` against central differences, in float64.

    `backward(dy)` must return a gradient for each floating-point array in `args`, and add into the
    `.grad` of each Parameter that the function uses, wherever it keeps it, unless that is `frozen`.
    Every element is checked, on copies; after a failure, `samples` of them are tried singly, to
    find its pattern. Ones and zeros hide mistakes, so the parameters are redrawn at random too,
    unless `randomize` is off. To check with dropout on, pass a Noise, a Generator, or a Batch
    with keys.
    """
    if (backend := current_backend()).on_device:
        raise MinibertError(
            f"Gradients are checked in float64 on the CPU; leave use({backend.name!r}) first."
        )
    rng, call = np.random.default_rng(seed), Call(function, args, np.float64)
    judge = partial(_findings, call, tolerance, samples, rng)
    held: dict[str, Parameter] = {}
    with ExitStack() as loans, np.errstate(all="ignore"):
        try:
            with _unmodified(call):
                held = held_parameters(
                    call, lambda: call.gradients(_random_dy(call.forward()[0], rng)), loans
                )
            # A caller who passes what is to learn, and leaves out a model, means it to stay fixed.
            idle = idle_models(held) if call.parameters else {}
            chosen = learning(call, held, frozen)
            call.parameters = {key: p for key, p in chosen.items() if key not in idle}
            if not call.inputs and not call.parameters:
                raise MinibertError("Nothing to check: pass floating-point arrays or Parameters.")
            given = {key: parameter.value.copy() for key, parameter in call.parameters.items()}
            redrawn = randomize and given and _redraw(call, given, rng)
            findings = judge(strict=True)
            if redrawn and not _mistakes(findings, tolerance):
                _assign(call, given)  # which often lie on a kink, so only a clear mistake counts
                findings |= _mistakes(judge(strict=False), tolerance)
            for key in sorted(chosen.keys() & idle.keys())[:1]:
                findings[key] = Finding(key, 0.0, _TAKEN_AS_FROZEN, judged=False)
        except ModifiedInPlace as error:
            hint = "others may still need it."
            findings = {"": Finding(str(error), math.inf, "was modified in place.", hint)}
    for key in held.keys() & findings.keys():
        if findings[key].hint == ALL_ZEROS:
            hint = f"{ALL_ZEROS} If it is not meant to learn, list it in frozen=[...]."
            findings[key] = replace(findings[key], hint=hint)
    name = name or str(getattr(function, "__name__", "function"))
    return Report(name, tolerance, tuple(findings.values()))


def _findings(
    call: Call, tolerance: float, samples: int, rng: np.random.Generator, strict: bool
) -> dict[str, Finding]:
    """A finding for each tensor, at the values that they have now."""
    y, _ = call.forward()
    dy = _random_dy(y, rng)
    with _unmodified(call, dy=dy):
        claimed, twice = call.gradients(dy), call.add_gradients(dy)
        stretched = call.gradients(-64 * dy)
    _require_repeatable(call, y, 1)
    if not np.isfinite(y).all():
        detail = f"{element(int(np.isfinite(y).argmin()), y.shape)} is not finite."
        hint = "look for an overflow, or for an input outside the function's domain."
        return {"": Finding("the output", math.inf, detail, hint, judged=False)}
    sizes = {key: np.abs(g).max(initial=0, where=np.isfinite(g)) for key, g in claimed.items()}
    floor = 1e-3 * max(sizes.values())  # some are zero in theory, such as the key bias's
    findings = {}
    for key, gradient in claimed.items():
        tensor, scale = Tensor(call, key, gradient, y, dy), float(max(sizes[key], floor))
        findings[key] = Search(tensor, scale, samples, rng).judge(tolerance, strict)
        is_added = key in call.parameters
        for got, times, when, hint in [
            (twice[key], 1 + is_added, "run twice", _OVERWRITES if is_added else _REMEMBERS),
            (stretched[key], -64, "with dy times -64", _NOT_LINEAR),
        ]:
            again = compare(key, got, times * gradient.astype(float), abs(times) * floor)
            if findings[key].error <= tolerance < again.error:
                findings[key] = replace(again, detail=f"{when}, {again.detail}", hint=hint)
    if any(finding.error > tolerance for finding in findings.values()):
        _require_repeatable(call, y, 8)  # randomness may show only now and then
        for key, gradient in call.gradients(dy).items():
            if not np.array_equal(gradient, claimed[key], equal_nan=True):
                findings[key] = replace(findings[key], hint=_REMEMBERS)
    return findings


def _mistakes(findings: dict[str, Finding], tolerance: float) -> dict[str, Finding]:
    return {key: one for key, one in findings.items() if one.judged and one.error > tolerance}


@contextmanager
def _unmodified(call: Call, **others: Array) -> Iterator[None]:
    """A change in place is reported before anything that may follow from it, a crash included."""
    arrays = others | call.arrays | {key: p.value for key, p in call.parameters.items()}
    before = {key: x.tobytes() for key, x in arrays.items()}
    try:
        yield
    finally:
        for key, x in arrays.items():
            if x.tobytes() != before[key]:
                raise ModifiedInPlace(key)
    if call.output_was_modified:
        raise ModifiedInPlace("the output")


def _require_repeatable(call: Call, y: Array, times: int) -> None:
    if not all(np.array_equal(y, call.forward()[0], equal_nan=True) for _ in range(times)):
        raise MinibertError(
            "The function's output changes from call to call; fix its randomness, by passing it "
            "a Noise or a Generator, or reset any state that it keeps."
        )


def _redraw(call: Call, given: dict[str, Array], rng: np.random.Generator) -> bool:
    """If the function is not defined there, as for a negative variance, keep the signs."""
    drawn = {name: 0.3 * rng.standard_normal(value.shape) for name, value in given.items()}
    for values in drawn, {name: given[name] * np.exp(drawn[name]) for name in given}:
        _assign(call, values)
        with suppress(*OUT_OF_DOMAIN):
            if np.isfinite(call.forward()[0]).all():
                return True
    _assign(call, given)
    return False


def _assign(call: Call, values: dict[str, Array]) -> None:
    for name, parameter in call.parameters.items():
        with parameter.edit() as value:
            value[...] = values[name]


def _random_dy(y: Array, rng: np.random.Generator) -> Array:
    """Not ones, with which a softmax's gradient is zero whatever its backward does."""
    return rng.standard_normal(y.shape) if y.ndim else np.array(rng.uniform(1.2, 2))
