"""Read a model's activations and their gradients, or replace them, without editing the model.

Nothing in the model knows of this. Inside the `with` block, the operations that make the named
activations are wrapped, in the named layers only. The other layers keep their fused kernels.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

import numpy as np

from minibert.arrays import Array, Backward
from minibert.messages import MinibertError, quoted
from minibert.model.encoder import Run, encoder_layer
from minibert.ops import ATTENTIONS, NONLINEARITIES
from minibert.swapping import Operation, wrapping

_QKV = ("queries", "keys", "values")
_Result = tuple[Array, Backward]


@dataclass
class Activations:
    """Copies from the latest forward pass, by name; and from its backward, once that has run."""

    values: dict[str, Array] = field(default_factory=dict)
    gradients: dict[str, Array] = field(default_factory=dict)


@contextmanager
def look_inside(*names: str, replace: Mapping[str, Any] | None = None) -> Iterator[Activations]:
    """Keep the named activations of any model that runs in the block, and their gradients.

    The names are "embeddings", (N, H), and for the first layer:

        layer.0.queries, layer.0.keys, layer.0.values   (N, A, D)
        layer.0.weights   (B, A, T, T), the softmax's output
        layer.0.heads     (N, A, D), each head's output
        layer.0.units     (N, F), after the feed-forward network's nonlinearity
        layer.0.output    (N, H)

    A * stands for anything, as in "layer.*.units". `replace` maps a name to what takes its place:
    a number or an array; or a function of the activation, which returns the new one, with its
    backward if gradients are to pass through it.
    """
    if not all(isinstance(name, str) for name in [*names, *(replace or {})]):
        raise MinibertError('Name each activation by a string: look_inside("layer.0.units", ...).')
    request = _Request([*names, *(replace or {})] or ["*"], replace or {})
    outer = _requests.get()  # blocks may nest, and then one wrapper serves them all
    token = _requests.set((*outer, request))
    try:
        with wrapping({} if outer else {"minibert.encoder": _watched_encoder}):
            yield request.kept
    finally:
        _requests.reset(token)
    if not request.kept.values:
        raise MinibertError("No model ran inside look_inside, or none that calls `encoder`.")


@dataclass
class _Request:
    patterns: Sequence[str]
    replacements: Mapping[str, Any]
    kept: Activations = field(default_factory=Activations)
    latest: object = None  # the pass that `kept` is of

    def wants(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self.patterns)


_requests: ContextVar[tuple[_Request, ...]] = ContextVar("minibert_requests", default=())


def _watched_encoder(
    encoder: Operation,
    x: Array,
    layers: Sequence[Any],
    run: Run,
    layer_function: Operation = encoder_layer,
) -> tuple[list[Array], Callable[[Mapping[int, Array]], Array]]:
    taps = _Taps(_requests.get())
    for request in taps.requests:
        request.latest = taps.identity
        request.kept.values.clear()
        request.kept.gradients.clear()
    x, tap_backward = taps.tap("embeddings", x)
    states, encoder_backward = encoder(x, layers, run, partial(taps.layer, layer_function))
    for request in taps.requests:
        for pattern in request.patterns:
            if not any(fnmatchcase(name, pattern) for name in request.kept.values):
                raise MinibertError(
                    f"This model computed no {quoted(pattern)}. It has {len(layers)} layers, "
                    "numbered from 0; look_inside() with no names keeps all that it does compute, "
                    "under names such as 'layer.0.output'."
                )
    return states, lambda dstates: tap_backward(encoder_backward(dstates))


@dataclass
class _Taps:
    """The wrappers of one forward pass."""

    requests: Sequence[_Request]
    identity: object = field(default_factory=object)
    seen: Counter[str] = field(default_factory=Counter)

    def wants(self, *names: str) -> bool:
        """Those, or a repeat of one."""
        patterns = [re.sub(r"\.\d+$", "", x) for request in self.requests for x in request.patterns]
        return any(fnmatchcase(name, pattern) for name in names for pattern in patterns)

    def tap(self, name: str, x: Array) -> _Result:
        """Replace x if that was asked for, and keep what passes in either direction."""
        self.seen[name] += 1
        name += f".{self.seen[name]}" * (self.seen[name] > 1)  # a layer may attend twice, say
        asking, backwards = [request for request in self.requests if request.wants(name)], []
        for pattern, replacement in (pair for r in asking for pair in r.replacements.items()):
            if fnmatchcase(name, pattern):
                x, replaced_backward = _replaced(name, x, replacement)
                backwards.append(replaced_backward)
        for request in asking:
            request.kept.values[name] = x.copy()

        def backward(dy: Array) -> Array:
            for request in asking:
                if request.latest is self.identity:  # never beside another pass's values
                    request.kept.gradients[name] = dy.copy()
            for replaced_backward in reversed(backwards):
                dy = replaced_backward(dy)
            return dy

        return x, backward

    def tap_output(self, name: str, operation: Operation, *args: Any, **options: Any) -> _Result:
        x, operation_backward = operation(*args, **options)
        y, tap_backward = self.tap(name, x)
        return y, lambda dy: operation_backward(tap_backward(dy))

    def layer(self, layer_function: Operation, x: Array, weights: Any, run: Run) -> _Result:
        layer, wrappers = f"layer.{run.depth}.", dict[str, Operation]()
        if self.wants(*(layer + part for part in (*_QKV, "weights", "heads"))):
            wrappers |= dict.fromkeys(ATTENTIONS, partial(self.attention, layer))
        if self.wants(layer + "units"):
            wrappers |= dict.fromkeys(NONLINEARITIES, partial(self.tap_output, layer + "units"))
        with wrapping(wrappers):
            return self.tap_output(layer + "output", layer_function, x, weights, run)

    def attention(
        self,
        layer: str,
        attention: Operation,
        qkv: Array,
        lengths: Array,
        heads: int,
        *args: Any,
        **options: Any,
    ) -> _Result:
        def by_head(x: Array) -> Array:  # (N, H) to (N, A, D)
            return x.reshape(len(x), heads, -1)

        def side_by_side(*parts: Array) -> Array:
            return np.concatenate([x.reshape(len(x), -1) for x in parts], axis=1)

        parts, part_backwards = zip(
            *(self.tap(layer + name, by_head(x)) for name, x in zip(_QKV, np.split(qkv, 3, axis=1)))
        )
        softmax = {"softmax": partial(self.tap_output, layer + "weights")}
        with wrapping(softmax if self.wants(layer + "weights") else {}):
            y, attention_backward = attention(
                side_by_side(*parts), lengths, heads, *args, **options
            )
        y, heads_backward = self.tap(layer + "heads", by_head(y))

        def backward(dy: Array) -> Array:
            dparts = np.split(
                attention_backward(side_by_side(heads_backward(by_head(dy)))), 3, axis=1
            )
            return side_by_side(*(f(by_head(d)) for f, d in zip(part_backwards, dparts)))

        return side_by_side(y), backward


def _replaced(name: str, x: Array, replacement: Any) -> _Result:
    def unknown(dy: Array) -> Array:
        raise MinibertError(
            f"The gradient cannot pass the replacement for {name}; let that function return "
            "(y, backward), as an operation does."
        )

    backward: Backward = np.zeros_like  # what is below has no say in a constant
    if callable(replacement):
        result = replacement(x.copy())
        has_backward = isinstance(result, tuple) and len(result) == 2 and callable(result[1])
        replacement, backward = result if has_backward else (result, unknown)
    if replacement is None:
        raise MinibertError(f"The replacement for {name} is None; return the new activation.")
    y = np.asarray(replacement, x.dtype, like=x)
    if y.shape not in ((), x.shape):
        raise MinibertError(f"{name} has shape {x.shape}, and its replacement has {y.shape}.")
    return np.zeros_like(x) + y, backward
