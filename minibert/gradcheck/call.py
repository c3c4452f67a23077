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
        self.arrays: dict[str, Array] = {}  # the inputs, and ids, masks and the like
        self.parameters: dict[str, Parameter] = {}
        self.copies: dict[int, Any] = {}  # of each Parameter and Model, by the original's id
        self.output_was_modified = False  # by the latest backward
        self._generators: list[tuple[Any, Any]] = []  # each with the state that it came in
        self._several_models = sum(isinstance(arg, Model) for arg in args) > 1
        self.names = _argument_names(function)
        self.names += [f"argument {i + 1}" for i in range(len(self.names), len(args))]
        self.args = [self._input(name, arg) for name, arg in zip(self.names, args)]

    def forward(self) -> tuple[Array, Callable[..., Any]]:
        y, backward = self._forward()
        return y.copy(), backward

    def gradients(self, dy: Array) -> dict[str, Any]:
        """Run forward and backward from cleared gradients, and collect every tensor's."""
        for parameter in self.parameters.values():
            parameter.grad = 0
        return self.add_gradients(dy)

    def add_gradients(self, dy: Array) -> dict[str, Any]:
        """The same, on top of what is in `.grad` already."""
        y, backward = self._forward()
        before, returned = y.copy(), backward(float(dy) if dy.ndim == 0 else place(dy))
        self.output_was_modified = not np.array_equal(before, y, equal_nan=True)
        if not isinstance(returned, tuple | list):
            returned = [] if returned is None else [returned]
        if len(returned) != len(self.inputs):
            raise MinibertError(
                f"backward returned {len(returned)} gradient(s), but needs one for each "
                f"floating-point array among the arguments: {', '.join(self.inputs) or 'none'}. "
                "Integers and plain numbers have none, and a Parameter's is added into its .grad."
            )
        if missing := [name for name, dx in zip(self.inputs, returned) if dx is None]:
            raise MinibertError(
                f"backward returned None as the gradient of {missing[0]}. If that array is a "
                "constant, take it out of the arguments, with a lambda or functools.partial."
            )
        gradients = {name: to_host(dx).copy() for name, dx in zip(self.inputs, returned)}
        return gradients | {name: to_host(p.grad).copy() for name, p in self.parameters.items()}

    def _forward(self) -> tuple[Array, Callable[..., Any]]:
        for generator, state in self._generators:  # every call draws the same numbers
            generator.bit_generator.state = state
        result = self.function(*self.args)
        if not (isinstance(result, tuple) and len(result) == 2 and callable(result[1])):
            raise MinibertError("The function must return its output and its backward function.")
        return to_host(result[0]), result[1]

    def _input(self, name: str, arg: Any) -> Any:
        if not (isinstance(arg, np.ndarray) and arg.dtype.kind == "f"):
            return self._copy(name, arg)
        self.inputs[name] = self.arrays[name] = place(np.array(arg, self.dtype, order="C"))
        return self.inputs[name]

    def _copy(self, name: str, arg: Any) -> Any:
        if id(arg) in self.copies:  # what is passed twice stays one
            return self.copies[id(arg)]
        if isinstance(arg, Parameter):
            twin = self.copies[id(arg)] = Parameter(to_host(arg.value).astype(self.dtype))
            move(twin, place)
            self.parameters[name] = twin
            return twin
        if isinstance(arg, Model):
            return self._copy_model(name, arg)
        if isinstance(arg, np.ndarray):
            self.arrays[name] = arg.copy()
            return self.arrays[name]
        if isinstance(arg, np.random.Generator):
            arg = copy.deepcopy(arg)
            self._generators.append((arg, arg.bit_generator.state))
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

    def _copy_model(self, name: str, model: Model) -> Model:
        shapes = {key: parameter.shape for key, parameter in model.parameters.items()}
        twin = self.copies[id(model)] = model.create(
            model.config, model.tokenizer, shapes, start_from=model.parameters, dtype=self.dtype
        )
        is_alone = not self._several_models and self.parameters.keys().isdisjoint(shapes)
        prefix = "" if is_alone else f"{name}."
        for key, parameter in twin.parameters.items():
            self.parameters[prefix + key] = parameter
            self.copies.setdefault(id(model.parameters.get(key, parameter)), parameter)
        return twin.to(current_backend().name)


def _argument_names(function: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
