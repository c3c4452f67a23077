"""A private copy of a function call, with every tensor in its arguments found and named."""

import copy
import inspect
from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from minibert.architectures.model import Model
from minibert.arrays import Array
from minibert.backends import current_backend, place, to_host
from minibert.messages import MinibertError
from minibert.parameters import Parameter
from minibert.views import move


class Call:
    """`function(*args)`, which returns (output, backward), on copies of `args` in `dtype`.

    An argument that is a floating-point array is an input: backward returns the inputs' gradients
    in order. Parameters are found in tuples, lists, dicts, dataclasses and Models.
    """

    def __init__(self, function: Callable[..., Any], args: Sequence[Any], dtype: DTypeLike) -> None:
        self.function, self.dtype = function, dtype
        self.inputs: dict[str, Array] = {}
        self.parameters: dict[str, Parameter] = {}
        self._copies: dict[int, Parameter] = {}
        signature = inspect.signature(function).parameters.values()
        names = [p.name for p in signature if p.kind != p.VAR_POSITIONAL]
        names += [f"argument {i + 1}" for i in range(len(names), len(args))]
        self.args = []
        for name, arg in zip(names, args):
            if isinstance(arg, np.ndarray) and arg.dtype.kind == "f":
                arg = self.inputs[name] = place(np.array(arg, dtype, order="C"))
            self.args.append(self._copy(name, arg))

    def forward(self) -> tuple[Array, Callable[..., Any]]:
        result = self.function(*self.args)
        if not (isinstance(result, tuple) and len(result) == 2 and callable(result[1])):
            raise MinibertError("The function must return its output and its backward function.")
        return to_host(result[0]).copy(), result[1]

    def gradients(self, dy: Array) -> dict[str, Any]:
        """Run forward and backward from cleared gradients, and collect every tensor's."""
        for parameter in self.parameters.values():
            parameter.grad = 0
        return self.add_gradients(dy)

    def add_gradients(self, dy: Array) -> dict[str, Any]:
        """The same, on top of what is in `.grad` already."""
        _, backward = self.forward()
        returned = backward(float(dy) if dy.ndim == 0 else place(dy))
        if not isinstance(returned, tuple | list):
            returned = [] if returned is None else [returned]
        if len(returned) != len(self.inputs):
            raise MinibertError(
                f"backward returned {len(returned)} gradient(s), but needs one for each "
                f"floating-point array among the arguments: {', '.join(self.inputs) or 'none'}."
            )
        gradients = {name: to_host(dx).copy() for name, dx in zip(self.inputs, returned)}
        return gradients | {name: to_host(p.grad).copy() for name, p in self.parameters.items()}

    def _copy(self, name: str, arg: Any) -> Any:
        if isinstance(arg, Parameter):
            if id(arg) not in self._copies:  # one that is passed twice stays one
                twin = Parameter(to_host(arg.value).astype(self.dtype))
                move(twin, place)
                self._copies[id(arg)] = self.parameters[name] = twin
            return self._copies[id(arg)]
        if isinstance(arg, Model):
            shapes = {key: parameter.shape for key, parameter in arg.parameters.items()}
            model = arg.create(
                arg.config, arg.tokenizer, shapes, start_from=arg.parameters, dtype=self.dtype
            )
            self.parameters |= model.parameters
            return model.to(current_backend().name)
        if isinstance(arg, dict):
            return {key: self._copy(f"{name}[{key!r}]", value) for key, value in arg.items()}
        if isinstance(arg, tuple) and hasattr(arg, "_fields"):
            return type(arg)(*(self._copy(f"{name}.{k}", v) for k, v in zip(arg._fields, arg)))
        if isinstance(arg, tuple | list):
            return type(arg)(self._copy(f"{name}[{i}]", value) for i, value in enumerate(arg))
        if is_dataclass(arg) and not isinstance(arg, type):
            arg = copy.copy(arg)
            for field in fields(arg):
                value = self._copy(f"{name}.{field.name}", getattr(arg, field.name))
                object.__setattr__(arg, field.name, value)
        return arg
