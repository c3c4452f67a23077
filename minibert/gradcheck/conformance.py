"""The conformance suite: a backend in float32 against the reference in float64."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from minibert.arrays import Array
from minibert.backends import (
    FIRST_USE_CHECKS,
    backend_named,
    current_precision,
    current_rounding,
    exactly,
    place,
    to_host,
    use,
)
from minibert.gradcheck.call import Call
from minibert.gradcheck.cases import Case, Sizes, operation_cases
from minibert.gradcheck.model_cases import block_cases, loss_cases, wide_cases
from minibert.gradcheck.report import Finding, Report, Reports, compare
from minibert.swapping import REFERENCES, choosing, current_choice
from minibert.training.adamw import Segment, Step, adamw_update, gradient_norm

# By what a product's inputs are rounded to. bfloat16 has three bits fewer than the two before it.
TOLERANCES = {"float32": 1e-4, "tf32": 1e-2, "float16": 1e-2, "bfloat16": 8e-2}
# Each gradient is judged against its own size. But one that is zero in theory, such as the key
# bias's, is all rounding noise: it may reach this fraction of the largest gradient.
_NOISE = {"float32": 1e-6, "tf32": 1e-3, "float16": 1e-3, "bfloat16": 8e-3}
_ZERO = 1e-9  # of the largest gradient: below this, the float64 reference is noise too
SIZES = {
    "odd sizes": Sizes((5, 3, 9), heads=3, head_size=7, wide=67),
    "length one": Sizes((1,), heads=1, head_size=5, wide=2),
    "very ragged": Sizes((131, 1, 2, 64, 17, 1), heads=2, head_size=64, wide=401),
    "large logits": Sizes((20, 33), heads=2, head_size=16, wide=130, spread=60),
}
# The emulator runs each thread in Python.
EMULATED_SIZES = SIZES | {
    "odd sizes": Sizes((2, 3), heads=3, head_size=3, wide=17),
    "very ragged": Sizes((35, 1, 2), heads=1, head_size=2, wide=3),
    "large logits": Sizes((4, 3), heads=1, head_size=4, wide=35, spread=60),
}
Tensors = dict[str, Array]


def check_kernels(backend: str = "auto", *, seed: int = 0) -> Iterator[Report]:
    """Check every swappable operation, then whole blocks and losses, with dropout on.

    The result yields a report for each, and is true if all of them pass.
    To check another precision, call it inside `with use(backend, precision=...):`. The CPU's are
    also held to the same rounding in NumPy; in int8, that is the only check.
    """
    return Reports(_kernel_checks(backend, seed))


def _kernel_checks(backend: str, seed: int) -> Iterator[Report]:
    chosen = exactly(backend)
    backend = chosen.name
    if current_rounding() == "int8":
        yield from _rounding_checks(backend, seed, ["linear"])
        return
    if current_rounding() == "bfloat16" and not chosen.on_device:
        yield from _rounding_checks(backend, seed, ["matmul", "linear", "attention"])
    for label, sizes in (EMULATED_SIZES if chosen.emulated else SIZES).items():
        for case in operation_cases(sizes, seed):
            yield check_case(case._replace(name=f"{case.name} ({label})"), backend, seed)
        for operation, run in _UPDATES.items():
            size = sum(sizes.lengths) * sizes.wide * 3
            yield _check(f"{operation} ({label})", partial(run, size, seed), backend)
    for case in chain(
        block_cases(seed), loss_cases(seed), () if chosen.emulated else wide_cases(seed)
    ):
        yield check_case(case, backend, seed)


def _rounding_checks(backend: str, seed: int, operations: list[str]) -> Iterator[Report]:
    """Against NumPy with the same rounding, which allows a far tighter bound than float64 does."""
    precision = current_precision()
    for label, sizes in (SIZES | {"base's width": Sizes((7,), 12, 64, wide=70)}).items():
        for case in operation_cases(sizes, seed):
            if case.name not in operations:
                continue
            results = []
            for name in backend, "numpy":
                kernels = backend_named(name).kernels[precision]
                choice = replace(current_choice(), backend=name, kernels=kernels)
                with choosing(choice), backend_named(name).checking():
                    call = Call(case.function, case.args, np.float32)
                    y = call.forward()[0]
                    dy = np.random.default_rng(seed).standard_normal(y.shape, np.float32)
                    gradients = {} if precision == "int8" else call.add_gradients(dy)
                results.append({"output": y} | {f"d{k}": g for k, g in gradients.items()})
            findings = [compare(key, results[0][key], x, 0) for key, x in results[1].items()]
            # Attention rounds what it has computed, where a last bit can tip a number either way.
            tolerance = 2**-8 if case.name == "attention" else TOLERANCES["float32"]
            yield Report(f"{case.name} ({label}, against NumPy)", tolerance, tuple(findings))


def unchecked_operations() -> set[str]:
    """The library's swappable operations that the suite has no case for."""
    covered = {case.name.partition(",")[0] for case in operation_cases(Sizes())} | _UPDATES.keys()
    ours = {name for name, f in REFERENCES.items() if f.__module__.startswith("minibert.")}
    return ours - covered


def check_case(case: Case, backend: str, seed: int = 0) -> Report:
    rounded = _rounded(case, current_rounding())  # both sides start from these

    def run(dtype: DTypeLike) -> Tensors:
        call = Call(case.function, rounded, dtype)
        y, _ = call.forward()
        dy = np.random.default_rng(seed).standard_normal(y.shape, np.float32).astype(dtype)
        call.add_gradients(dy)  # twice, to see that gradients add up and nothing is used up
        after = {f"{name}, afterwards": to_host(x) for name, x in call.inputs.items()}
        return {"output": y} | {f"d{k}": g for k, g in call.add_gradients(dy).items()} | after

    return _check(case.name, run, backend)


def _rounded(case: Case, rounding: str) -> list[Any]:
    with use("numpy"):
        call = Call(case.function, case.args, np.float32 if rounding == "float32" else np.float16)
    if rounding == "bfloat16":  # which NumPy lacks: keep 8 significant bits
        with ExitStack() as stack:
            weights = [stack.enter_context(p.edit()) for p in call.parameters.values()]
            for x in *call.inputs.values(), *weights:
                fraction, exponent = np.frexp(x)
                x[...] = np.ldexp(np.round(256 * fraction), exponent - 8)
    return call.args


def _check(name: str, run: Callable[[DTypeLike], Tensors], backend: str) -> Report:
    tolerance = TOLERANCES[current_rounding()]
    with use("numpy"):
        wanted = run(np.float64)
    try:
        with use(backend), backend_named(backend).checking():
            got = run(np.float32)
    except Exception as error:  # a crash is a failure of this case, and the others should run
        return Report(name, tolerance, (Finding(type(error).__name__, math.inf, str(error)),))
    sizes = {key: float(np.abs(x).max()) for key, x in wanted.items() if key.startswith("d")}
    largest = max(sizes.values(), default=0)
    floor = largest * _NOISE[current_rounding()] / tolerance
    floors = {key: floor for key, size in sizes.items() if size <= _ZERO * largest}
    findings = [
        compare(key, got[key], x, floors.get(key, 0))
        if got[key].dtype == np.float32
        else Finding(key, math.inf, f"is {got[key].dtype}, not float32.")
        for key, x in wanted.items()
    ]
    return Report(name, tolerance, tuple(findings))


def _optimizer_state(size: int, seed: int, dtype: DTypeLike) -> tuple[Array, list[Segment]]:
    state = np.random.default_rng(seed).standard_normal((4, size), np.float32).astype(dtype)
    a, b = size // 6, size // 3
    state[1, b : 2 * b] = 0  # like the embeddings of tokens that a batch does not have
    state[3] **= 2
    return place(state), [Segment(0, a, 1, 0.1), Segment(a, b, 0, 0.1), Segment(b, size, 0.5, 0)]


def _run_norm(size: int, seed: int, dtype: DTypeLike) -> Tensors:
    state, segments = _optimizer_state(size, seed, dtype)
    return {"norm": to_host(gradient_norm(state[1], segments)).astype(dtype)}


def _run_update(size: int, seed: int, dtype: DTypeLike) -> Tensors:
    state, segments = _optimizer_state(size, seed, dtype)
    values, grads, mean, square = state
    adamw_update(values, grads, mean, square, segments, Step(3, 0.5, 0.7, 0.9, 0.95, 1e-2))
    return dict(zip(["values", "grads", "mean", "square"], to_host(state)))


def _first_use_check(backend: str, precision: str) -> None:
    """One whole loss and one update, which between them run nearly every kernel."""
    with use(backend, precision=precision):
        cases = loss_cases() if precision == "float32" else wide_cases()
        update = _check("adamw_update", partial(_run_update, 100, 0), backend)
        for report in update, check_case(next(cases), backend):
            if not report:
                raise RuntimeError(" ".join(str(report).split()))


FIRST_USE_CHECKS.append(_first_use_check)
_UPDATES = {"gradient_norm": _run_norm, "adamw_update": _run_update}
