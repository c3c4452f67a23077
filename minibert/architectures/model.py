"""A Model: an architecture with its sizes, its weights and its tokenizer."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import DTypeLike

from minibert.architectures import subclasses
from minibert.architectures.architecture import (
    BERT,
    Architecture,
    as_architecture,
    body_shapes,
    config_for,
    head_shapes,
)
from minibert.architectures.tensors import FINAL_NORM
from minibert.arrays import Array, Backward, Shape
from minibert.backends import current_backend, on_device, place, to_host, use
from minibert.messages import MinibertError, listed, log
from minibert.model.batch import Batch
from minibert.model.bert import States, last_state
from minibert.model.config import Config
from minibert.ops import ATTENTIONS, Dense, Norm, layer_norm
from minibert.parameters import Constant, Parameter, Parameters
from minibert.randomness import generator
from minibert.swapping import wrapping
from minibert.text.tokenizer import Tokenizer
from minibert.views import buffers_of, move


@dataclass(frozen=True)
class Purpose:
    """What a model was trained for. It is saved with the weights, and `predict` follows it."""

    task: str | None = None
    labels: tuple[str, ...] = ()
    max_length: int | None = None
    options: Mapping[str, Any] = field(default_factory=dict)


class _NoSuchTensor(MinibertError, KeyError):
    __str__ = MinibertError.__str__


class Model:
    """A BERT's config, weights and tokenizer. Get one from `minibert.load` or `Model.create`."""

    architecture: ClassVar[Architecture] = BERT

    def __init_subclass__(cls) -> None:
        subclasses.adopt(cls, Model)

    def __init__(
        self, config: Config, tokenizer: Tokenizer, parameters: Parameters, purpose: Purpose
    ) -> None:
        if len(tokenizer) > config.vocab_size:
            raise MinibertError(
                f"The vocabulary has {len(tokenizer):,} pieces but the model has embeddings for "
                f"{config.vocab_size:,}: they do not belong together."
            )
        self.config, self.tokenizer = config, tokenizer
        self.parameters, self.purpose = parameters, purpose
        self._zeros: dict[int, Parameter] = {}  # by size

    @classmethod
    def create(
        cls,
        config: Config,
        tokenizer: Tokenizer,
        head: Mapping[str, Shape] | None = None,
        *,
        start_from: Mapping[str, Parameter] | None = None,
        seed: int = 0,
        dtype: DTypeLike = np.float32,
        architecture: Architecture | str | None = None,
    ) -> Self:
        """A new model, with a head of the given shapes.

        A tensor is copied from `start_from`, such as another model's `parameters`, if that has one
        of its name and shape. Otherwise it is drawn at random.

        `Model.create` makes a BERT, and `model.create` another of that model's kind. With an
        `architecture`, the config gives the sizes, as `size` does in `pretrain`.
        """
        kind: Any = cls if architecture is None else model_class(as_architecture(architecture))
        own = kind.architecture
        config = config if architecture is None else config_for(own, config)
        body = body_shapes(own, config)
        parameters = Parameters(body | head_shapes(own, config, head or {}), dtype)
        for name, parameter in parameters.items():
            old = start_from.get(name) if start_from else None
            with parameter.edit() as value:
                if old is not None and old.shape == value.shape:
                    value[...] = to_host(old.value)
                else:
                    value[...] = own.first_value(name, value.shape, generator(seed, name))
                    is_gain = name in body and name.endswith(".weight") and value.ndim == 1
                    if is_gain and own.first_value is BERT.first_value and not value.any():
                        log.warning(f"{name} starts at zero; for ones, call it *.LayerNorm.weight.")
        return kind(config, tokenizer, parameters, Purpose())

    def to(self, backend: str) -> "Model":
        """Move the weights, in place, to where a backend keeps its arrays, such as the GPU."""
        with use(backend):
            for parameter in self.parameters.flat, *self._zeros.values():
                move(parameter, place)
        return self

    def hidden_states(self, batch: Batch, record: list[Array] | None = None) -> States:
        """The embeddings and every layer's output: L + 1 arrays of shape (N, H).

        The backward takes {index: gradient}. If `record` is a list, each layer appends its
        (B, A, T, T) attention weights to it.
        """
        _check(self, batch)
        _announce(batch, self.config)
        architecture = self.architecture
        recording = dict.fromkeys(ATTENTIONS, lambda f, *a, **k: f(*a, **k | {"record": record}))
        with nullcontext() if record is None else wrapping(recording):
            output = architecture.forward(batch, self._weights, self.config)
        _check_states(self, batch, output)
        if architecture.final_norm:
            output = _with_final_norm(output, self.norm(FINAL_NORM))
        states, backward = output
        if batch.inference:
            return states, _no_backward
        count = len(states)  # so that the backward does not keep them all alive
        return states, lambda dstates: backward(_by_depth(dstates, count))

    def encode(self, batch: Batch) -> tuple[Array, Backward[None]]:
        """The last layer's output, (N, H): the paper's C at each [CLS], and T_i elsewhere."""
        return last_state(self.hidden_states(batch))

    def dense(self, name: str) -> Dense:
        """The weights of a linear layer, by its name in the checkpoint.

        A layer without a bias gets one that stays at zero, since no optimiser knows of it.
        """
        if (weight := self.parameters.get(f"{name}.weight")) is None:
            heads = self.parameters.keys() - body_shapes(self.architecture, self.config).keys()
            raise _NoSuchTensor(
                f"This {self.architecture.name} has no tensor {name}.weight; its head has "
                f"{listed(sorted(heads)) or 'none'}, and model.parameters lists the rest."
            )
        return Dense(weight, self.parameters.get(f"{name}.bias") or self._zero(weight.shape[0]))

    def norm(self, name: str) -> Norm:
        """The weights of a layer norm, by its name in the checkpoint."""
        return Norm(*self.dense(name), self.config.norm_eps)

    @cached_property
    def _weights(self) -> Any:
        return self.architecture.weights(self)

    def _zero(self, size: int) -> Parameter:
        if size not in self._zeros:
            like = next(iter(self.parameters.values())).value
            self._zeros[size] = Constant(np.zeros(size, like.dtype))
            move(self._zeros[size], partial(np.asarray, like=like))
        return self._zeros[size]

    def __repr__(self) -> str:
        c, size = self.config, self.parameters.flat.value.size
        sizes = f"L={c.layers}, H={c.hidden_size}, A={c.heads}"
        return f"{type(self).__name__}({sizes}, {size:,} parameters)"


def model_class(architecture: Architecture) -> type[Model]:
    return subclasses.class_for(architecture, Model)


def _with_final_norm(output: States, norm: Norm) -> States:
    states, states_backward = output
    top, norm_backward = layer_norm(states[-1], *norm)
    last = len(states) - 1

    def backward(dstates: Mapping[int, Array]) -> None:
        states_backward({i: norm_backward(dy) if i == last else dy for i, dy in dstates.items()})

    return [*states[:-1], top], backward


def _by_depth(dstates: Mapping[int, Array], count: int) -> dict[int, Array]:
    """-1 and L are one state, so their gradients add up."""
    summed: dict[int, Array] = {}
    for index, gradient in dstates.items():
        if not -count <= index < count:
            raise MinibertError(f"The hidden states run from 0 to {count - 1}, not to {index}.")
        depth = index % count
        summed[depth] = summed[depth] + gradient if depth in summed else gradient
    return summed


def _no_backward(dstates: Mapping[int, Array]) -> None:
    raise RuntimeError("A batch that is packed for inference has no backward pass.")


def _announce(batch: Batch, config: Config) -> None:
    """Tell a device what the usual operations will ask for, so that it can all travel together."""
    if (backend := current_backend()).on_device:
        others = [batch.starts, batch.lengths]
        if batch.keys is not None:
            noises = (
                batch.token_noise("embeddings", config.dropout),
                batch.sequence_noise("classifier", config.classifier_dropout),
            )
            others += [batch.keys, *(noise.keys for noise in noises if noise)]
        backend.expect([batch.ids, batch.positions, batch.segments, batch.starts], others)


def _check(model: Model, batch: Batch) -> None:
    config, backend = model.config, current_backend()
    if on_device(buffers_of(model.parameters.flat).values) != backend.on_device:
        raise MinibertError(
            f"The weights are not where the {backend.name} backend needs them; call "
            f"model.to({backend.name!r}), or run under minibert.use() with the model's own backend."
        )
    if batch.lengths.min() < 1 or batch.lengths.max() > config.positions:
        raise MinibertError(
            f"This model reads sequences of 1 to {config.positions} tokens, and the batch's "
            f"run from {batch.lengths.min()} to {batch.lengths.max()}."
        )
    if not batch.lengths.sum() == len(batch.ids) == len(batch.segments):
        raise MinibertError("A batch's lengths must add up to its number of ids and segments.")
    if batch.ids.min() < 0 or batch.ids.max() >= config.vocab_size:
        raise MinibertError(f"Token ids must lie between 0 and {config.vocab_size - 1}.")
    reads_segments = config.segments and model.architecture.pretraining.paired
    if reads_segments and batch.segments.max() >= config.segments:
        raise MinibertError(f"This model knows only {config.segments} segment(s).")


def _check_states(model: Model, batch: Batch, output: Any) -> None:
    states: Any
    states, backward = output if isinstance(output, tuple) and len(output) == 2 else (None, None)
    count, shape = model.config.layers + 1, (len(batch.ids), model.config.hidden_size)
    is_list = isinstance(states, list | tuple) and len(states) == count
    if not (is_list and getattr(states[-1], "shape", None) == shape and callable(backward)):
        raise MinibertError(
            f"The forward of {model.architecture.name} must return a list of L + 1 = {count} "
            f"states, the last of shape {shape}, and its backward, as `encoder` does."
        )
