"""--lora and --freeze: train a few tensors, and leave the pretrained ones where they lie.

What is trained gets flat buffers of its own, so the gradients and Adam's averages are only as large
as that. The user's model takes the result at the end.
"""

import copy
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from minibert.architectures.architecture import body_shapes
from minibert.architectures.frozen import frozen, is_frozen
from minibert.architectures.model import Model
from minibert.architectures.text_to_text import DECODER, has_decoder
from minibert.arrays import Array, Backward, Shape
from minibert.backends import current_backend, to_host
from minibert.messages import MinibertError, log
from minibert.model.encoder import Run, encoder_layer
from minibert.ops.low_rank import low_rank
from minibert.parameters import Constant, Parameter, Parameters, span_of
from minibert.randomness import generator
from minibert.swapping import Operation, wrapping
from minibert.training.holding import Holding
from minibert.views import beside, on_loan

_LAYER = re.compile(r"(encoder|decoder)\.layer\.(\d+)\.")
A, B = ".lora_A.weight", ".lora_B.weight"  # in the place of a matrix's ".weight", as in peft


class Adapting(Holding):
    def __init__(self, model: Model, rank: int | None, freeze: int, seed: int) -> None:
        super().__init__(model)
        self._whole, self._merged, self._finished = model, dict[str, Array](), False
        kept, self._adapted = _plan(model, rank, freeze)
        shapes = {name: p.shape for name, p in model.parameters.items() if name not in kept}
        for name in self._adapted:
            outputs, inputs = model.parameters[name].shape
            shapes |= {_of(name, A): (rank or 0, inputs), _of(name, B): (outputs, rank or 0)}
        self.trained = self.best_of = Parameters(shapes, model.parameters.flat.value.dtype)
        for name, parameter in self.trained.items():
            with parameter.edit() as value:
                if name in model.parameters:
                    value[...] = to_host(model.parameters[name].value)
                elif name.endswith(A):  # as a linear layer starts in torch
                    value[...] = generator(seed, name).uniform(-1, 1, value.shape)
                    value /= value.shape[1] ** 0.5
        model.to(current_backend().name)
        parameters = beside(self.trained, model.parameters)
        self.model = type(model)(model.config, model.tokenizer, parameters, model.purpose)
        self._spans = {name: span_of(model.parameters[name]) for name in self._adapted}
        count, every = self.trained.flat.shape[0], model.parameters.flat.shape[0]
        log.info(f"Training {count:,} parameters, {count / every:.2%} as many as the model has.")

    @contextmanager
    def computing(self) -> Iterator[None]:
        with (
            frozen(self._whole.parameters),
            wrapping({"minibert.encoder": self._encoder}),
            wrapping({"linear": self._linear}),  # apart, so as to stay on inside the encoder
        ):
            yield

    @contextmanager
    def as_whole(self, guard: Any = None) -> Iterator[Any]:
        """The merged weights are a copy: taking B A away again would not give back W exactly."""
        if self._finished:
            yield guard
            return
        with on_loan(self._whole.parameters.flat, copy.copy):
            self._merge({})
            yield guard

    def finish(self) -> None:
        self._merge(self._merged)  # which is not empty if the run goes back to its best step
        self._merged, self._finished = self.adapter(), True

    def adapter(self) -> dict[str, Array]:
        """A copy of all that is trained."""
        return {name: to_host(p.value).copy() for name, p in self.trained.items()}

    def _merge(self, earlier: Mapping[str, Array]) -> None:
        now = {name: to_host(p.value) for name, p in self.trained.items()}
        for name in now.keys() & self._whole.parameters.keys():
            with self._whole.parameters[name].edit() as value:
                value[...] = np.asarray(now[name], like=value)
        for name in self._adapted:
            a, b = _of(name, A), _of(name, B)
            change = now[b] @ now[a] - (earlier[b] @ earlier[a] if earlier else 0)
            with self._whole.parameters[name].edit() as value:
                value += np.asarray(change, like=value)

    def _within(self, weight: Parameter) -> list[str]:
        """The adapted matrices that a weight is made of: three, if it is Q, K and V together."""
        start, stop = span_of(weight).start, span_of(weight).stop
        inside = (name for name, span in self._spans.items() if start <= span.start < stop)
        return list(inside) if is_frozen(weight) else []

    def _linear(
        self, linear: Operation, x: Array, weight: Parameter, bias: Parameter
    ) -> tuple[Array, Backward]:
        y, linear_backward = linear(x, weight, bias)
        backwards = []
        for name in self._within(weight):
            change, change_backward = low_rank(x, *(self.trained[_of(name, end)] for end in (A, B)))
            first = (self._spans[name].start - span_of(weight).start) // weight.shape[1]
            y[:, (columns := slice(first, first + change.shape[1]))] += change
            backwards.append((columns, change_backward))

        def backward(dy: Array) -> Array:
            dx = linear_backward(dy)
            for columns, change_backward in backwards:
                dx += change_backward(dy[:, columns])
            return dx

        return y, backward

    def _encoder(
        self, encoder: Operation, x: Array, layers: Any, run: Run, own: Any = encoder_layer
    ) -> Any:
        """Below the lowest layer that learns, the gradient has nowhere to go."""
        lowest = next((i for i, layer in enumerate(layers) if self._learns(layer)), len(layers))

        def layer(x: Array, weights: Any, run: Run) -> tuple[Array, Backward]:
            y, backward = own(x, weights, run)
            return y, np.zeros_like if run.depth < lowest else backward

        return encoder(x, layers, run, layer)

    def _learns(self, weights: Any) -> bool:
        """Anything but numbers and nested tuples of parameters is taken to."""
        if isinstance(weights, Parameter):
            is_fixed = is_frozen(weights) or isinstance(weights, Constant)
            return not is_fixed or bool(self._within(weights))
        if isinstance(weights, tuple | list):
            return any(map(self._learns, weights))
        return not isinstance(weights, int | float | None)


def _of(matrix: str, end: str) -> str:
    return matrix.removesuffix(".weight") + end


def _plan(model: Model, rank: int | None, freeze: int) -> tuple[set[str], list[str]]:
    """The tensors that stay as they are, and those of them that get an adapter."""
    name, layers = model.architecture.name, model.config.layers
    body: dict[str, Shape] = body_shapes(model.architecture, model.config)
    depths = {n: int(m[2]) for n in body if (m := _LAYER.match(n))}
    if freeze > layers:
        raise MinibertError(f"--freeze can be at most {layers}, the number of this model's layers.")
    if 0 < freeze < layers and len(set(depths.values())) < layers:
        raise MinibertError(f"{name} has one layer's weights for them all; leave out --freeze.")
    low = {n for n in body if n.startswith("embeddings.") or depths.get(n, layers) < freeze}
    if not rank:
        return low, []
    decoder = {n for n in model.parameters if n.startswith(DECODER)} if has_decoder(model) else ()
    kept = {*body, *decoder} & model.parameters.keys()
    upper = (n for n in model.parameters if n in kept and n not in low and _LAYER.match(n))
    adapted = [n for n in upper if n.endswith(".weight") and len(model.parameters[n].shape) == 2]
    if not adapted:
        raise MinibertError(
            f"--lora finds no layer's matrix to adapt in this {name}; leave it out."
        )
    if rank > (most := min(min(model.parameters[n].shape) for n in adapted)):
        raise MinibertError(
            f"--lora can be at most {most}, the rank of a whole matrix here; try 8."
        )
    return kept, adapted
