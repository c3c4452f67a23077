"""Parameters that a function holds and is not passed: in a closure, on an object, in a global.

They are found by listening to which ones it uses. Their names are looked up afterwards.
"""

import inspect
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from minibert.architectures.model import Model
from minibert.backends import to_host
from minibert.gradcheck.call import Call
from minibert.parameters import ON_USE, Constant, Parameter, span_of
from minibert.views import buffers_of, move, on_loan

_MOST_VISITS = 100_000  # a function's globals may hold a whole data set


def held_parameters(call: Call, run: Callable[[], Any], loans: ExitStack) -> dict[str, Parameter]:
    """What `run` uses besides the call's arguments, by name. Until `loans` closes, each holds a
    float64 copy of its values, so the caller's weights and gradients are never touched.
    """
    passed = {id(buffers_of(parameter)) for parameter in call.parameters.values()}
    lent: dict[int, Parameter] = {}
    uses: list[dict[tuple[int, int, int], Parameter]] = []

    def note(parameter: Parameter) -> None:
        buffers, span = id(buffers_of(parameter)), span_of(parameter)
        if buffers not in passed:
            uses[-1][buffers, span.start, span.stop] = parameter
            if buffers not in lent:
                lent[buffers] = parameter
                loans.enter_context(on_loan(parameter, lambda values: to_host(values).copy()))

    token = ON_USE.set(note)
    try:
        while not uses or (len(uses) == 1 and uses[0]):
            uses.append({})
            run()
    finally:
        ON_USE.reset(token)
    # One that the function makes for itself is another in each run.
    lasting = [parameter for key, parameter in uses[0].items() if key in uses[-1]]
    for parameter in lasting:
        move(parameter, partial(np.asarray, dtype=np.float64))
    return _named([p for p in lasting if not isinstance(p, Constant)], call)


def learning(
    call: Call, held: dict[str, Parameter], frozen: Iterable[Parameter | Model]
) -> dict[str, Parameter]:
    """The parameters in the arguments, and those that the function holds, but for frozen ones."""
    listed = [frozen] if isinstance(frozen, Parameter | Model) else list(frozen)
    listed += [call.copies[id(one)] for one in listed if id(one) in call.copies]
    fixed = [one.parameters.flat if isinstance(one, Model) else one for one in listed]
    return {
        name: parameter
        for name, parameter in (call.parameters | held).items()
        if not any(_overlap(parameter, one) for one in fixed)
    }


def idle_models(held: dict[str, Parameter]) -> dict[str, Parameter]:
    """The tensors of any whole model, such as a teacher, that no backward has reached."""
    return {
        name: parameter
        for name, parameter in held.items()
        if (buffers := buffers_of(parameter)).grads is None
        and parameter.value.size < buffers.values.size
    }


def _overlap(a: Parameter, b: Parameter) -> bool:
    first, second = span_of(a), span_of(b)
    shared = max(first.start, second.start) < min(first.stop, second.stop)
    return shared and buffers_of(a) is buffers_of(b)


def _named(used: list[Parameter], call: Call) -> dict[str, Parameter]:
    """A view, such as Q, K and V side by side, is reported as the tensors that it covers."""
    if not used:
        return {}
    known = list(_reachable(call))
    named: dict[int, tuple[str, Parameter]] = {}
    for parameter in used:
        parts = [(name, part) for name, part in known if _overlap(part, parameter)]
        for name, part in parts or [(f"a Parameter of shape {parameter.shape}", parameter)]:
            named.setdefault(id(part), (name, part))
    found: dict[str, Parameter] = {}
    for name, parameter in named.values():
        while name in found or name in call.parameters or name in call.arrays:
            name += "'"
        found[name] = parameter
    return found


def _reachable(call: Call) -> Iterator[tuple[str, Parameter]]:
    """Breadth first, so that each Parameter gets the shortest name that leads to it."""
    waiting = deque([("self", call.function), *zip(call.names, call.args)])
    seen: dict[int, Any] = {}  # which keeps each alive, so that its id stays its own
    while waiting and len(seen) < _MOST_VISITS:
        name, value = waiting.popleft()
        if id(value) not in seen and not isinstance(value, str | int | float | np.ndarray):
            seen[id(value)] = value
            if isinstance(value, Parameter):
                yield name, value
            else:
                waiting.extend(islice(_members(name, value), 2000))


def _members(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Model):
        yield from ((f"{name}.{key}", p) for key, p in value.parameters.items())
    elif isinstance(value, partial):
        yield from [(name, value.func), (name, value.args), *value.keywords.items()]
    elif inspect.ismethod(value):
        yield from [("self", value.__self__), (name, value.__func__)]
    elif inspect.isfunction(value):
        code, scope = value.__code__, value.__globals__
        for variable, cell in zip(code.co_freevars, value.__closure__ or ()):
            with suppress(ValueError):  # it has not been assigned
                yield variable, cell.cell_contents
        yield from ((key, scope[key]) for key in code.co_names if key in scope)
        yield from ((k, p.default) for k, p in inspect.signature(value).parameters.items())
    elif isinstance(value, Mapping):
        yield from ((f"{name}[{key!r}]", item) for key, item in value.items())
    elif isinstance(value, tuple) and hasattr(value, "_fields"):
        yield from ((f"{name}.{key}", item) for key, item in zip(value._fields, value))
    elif isinstance(value, tuple | list):
        yield from ((f"{name}[{index}]", item) for index, item in enumerate(value))
    elif not inspect.ismodule(value) and not inspect.isclass(value):
        yield from ((f"{name}.{k}", item) for k, item in getattr(value, "__dict__", {}).items())
