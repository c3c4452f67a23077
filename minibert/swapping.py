"""How an operation is swapped for another implementation: a backend's kernel, or your own.

A `@swappable` function is its own NumPy reference. `minibert.use` chooses what runs in its place.
"""

import functools
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, cast

Operation = Callable[..., Any]
_Function = TypeVar("_Function", bound=Operation)

REFERENCES: dict[str, Operation] = {}  # of what `use` can replace, by name
_OPERATIONS: dict[str, Operation] = {}  # as their callers see them


@dataclass(frozen=True)
class Choice:
    """What runs in the place of the references."""

    backend: str = "numpy"
    precision: str = "float32"
    kernels: Mapping[str, Operation] = field(default_factory=dict)  # the backend's
    own: Mapping[str, Operation] = field(default_factory=dict)  # the user's, which outrank those

    @functools.cached_property
    def table(self) -> dict[str, Operation]:
        """A fused kernel would hide a replacement for one of its parts, so it steps aside."""
        return {
            name: kernel
            for name, kernel in self.kernels.items()
            if self.own.keys().isdisjoint(getattr(kernel, "covers", ()))
        } | {**self.own}


_REFERENCES_ONLY = Choice()
_choice = ContextVar("minibert_choice", default=_REFERENCES_ONLY)


def current_choice() -> Choice:
    return _choice.get()


@contextmanager
def choosing(choice: Choice) -> Iterator[None]:
    token = _choice.set(choice)
    try:
        yield
    finally:
        _choice.reset(token)


def in_place_of(name: str, replacement: Operation) -> Operation:
    """While a replacement or its backward runs, its name means what it has replaced."""
    replaced = {key: function for key, function in _choice.get().own.items() if key == name}

    def run(*args: Any, **kwargs: Any) -> Any:
        now = _choice.get()
        others = {key: function for key, function in now.own.items() if key != name}
        inner = replace(now, own=others | replaced)
        return _bound(inner, _run_with(inner, replacement, *args, **kwargs))

    return run


def swappable(reference: _Function) -> _Function:
    """Register an operation under its name, so that `use` can replace it.

    A replacement takes the same arguments. It may return `NotImplemented` to hand a call that it
    does not cover back to the reference, and it may call the operation that it replaces.
    """
    REFERENCES.setdefault(reference.__name__, reference)
    return _operation(reference.__name__, reference)


def watchable(reference: _Function) -> _Function:
    """Let `wrapping` or a kernel reach a function, as "minibert.<its name>", but not `use`."""
    return _operation(f"minibert.{reference.__name__}", reference)


@contextmanager
def wrapping(wrappers: Mapping[str, Operation]) -> Iterator[None]:
    """Run `wrapper(operation, *args)` for each named operation, which is what would have run."""
    outer = _choice.get()
    hidden = {name: outer.own[name] for name in wrappers if name in outer.own}

    def unwrapped(name: str, *args: Any, **kwargs: Any) -> Any:
        now = _choice.get()
        own = {key: function for key, function in now.own.items() if key not in wrappers}
        return _run_with(replace(now, own=own | hidden), _OPERATIONS[name], *args, **kwargs)

    partial = functools.partial
    wrapped = {name: partial(f, partial(unwrapped, name)) for name, f in wrappers.items()}
    with choosing(replace(outer, own={**outer.own, **wrapped})):
        yield


def _operation(name: str, reference: _Function) -> _Function:
    # A backend's kernel was written for the library's operation, not for a user's of that name.
    has_kernels = str(reference.__module__).startswith("minibert.")

    @functools.wraps(reference)
    def operation(*args: Any, **kwargs: Any) -> Any:
        choice = _choice.get()
        table, result = choice.table if has_kernels else choice.own, NotImplemented
        if name in table:
            result = table[name](*args, **kwargs)
        if result is NotImplemented:
            result = reference(*args, **kwargs)
        return _bound(choice, result)

    _OPERATIONS.setdefault(name, operation)
    return cast(_Function, operation)


def _bound(choice: Choice, result: Any) -> Any:
    """A backward often runs after the `with` block has ended: give it its forward's table."""
    if isinstance(result, tuple) and callable(result[-1]):
        return *result[:-1], functools.partial(_run_with, choice, result[-1])
    return result


def _run_with(choice: Choice, function: Operation, /, *args: Any, **kwargs: Any) -> Any:
    token = _choice.set(choice)
    try:
        return function(*args, **kwargs)
    finally:
        _choice.reset(token)
