"""The library's gradient checker, for operations that use the reader's own Parameter class."""

from collections.abc import Callable
from typing import Any

from minibert.gradcheck.checker import check_gradients
from minibert.gradcheck.report import Report
from minibert.parameters import Parameter


def check(function: Callable[..., Any], *args: Any) -> Report:
    """`minibert.check_gradients`, in which anything with a `value` and a `grad` is a parameter."""
    twins: dict[int, Parameter] = {}

    def converted(arg: Any) -> Any:
        if hasattr(arg, "value") and hasattr(arg, "grad"):
            return twins.setdefault(id(arg), Parameter(arg.value))
        if isinstance(arg, dict):
            return {key: converted(value) for key, value in arg.items()}
        if isinstance(arg, tuple) and hasattr(arg, "_fields"):
            return type(arg)(*map(converted, arg))
        return type(arg)(map(converted, arg)) if isinstance(arg, tuple | list) else arg

    return check_gradients(function, *map(converted, args))
