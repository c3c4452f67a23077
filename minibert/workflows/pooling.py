"""Make one vector of a text's hidden states, as the user asks or a sentence model's files say."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from minibert.architectures.model import Model
from minibert.arrays import Array
from minibert.backends import to_host
from minibert.checkpoints.sentence_models import RECIPE
from minibert.messages import MinibertError, listed
from minibert.model.batch import Batch
from minibert.text.internals import layout_of

# Each takes the (T, width) states of one text, and their places in it, counted from 1.
_POOLINGS: dict[str, Callable[[Array, Array], Array]] = {
    "mean": lambda x, places: x.mean(axis=0),
    "cls": lambda x, places: x[0],
    "max": lambda x, places: x.max(axis=0),
    "lasttoken": lambda x, places: x[-1],
    "weightedmean": lambda x, places: np.average(x, axis=0, weights=places),
    "mean_sqrt_len_tokens": lambda x, places: x.sum(axis=0) / len(x) ** 0.5,
}


class Pooler:
    """A sentence model's later steps expect its own pooling of the top layer, and no other."""

    def __init__(
        self, model: Model, pooling: str | None, normalize: bool | None, from_top: bool
    ) -> None:
        options, known = model.purpose.options, [*_POOLINGS, "none"]
        recipe = options.get(RECIPE, {})
        own = recipe.get("poolings") or [options.get("pooling", "mean")]
        self._modes = [pooling] if pooling else own
        if unknown := [mode for mode in self._modes if mode not in known]:
            raise MinibertError(f"--pooling must be one of {listed(known)}, not {unknown[0]!r}.")
        self.prompt: str = recipe.get("prompt", "")
        self._model, self._skipped = model, 0
        if recipe.get("skip_prompt"):
            opening = layout_of(model.tokenizer).opening
            self._skipped = len(opening) + len(model.tokenizer.pieces(self.prompt))
        later = recipe if from_top and self._modes == own else {}
        self._steps, self._size = later.get("steps", []), later.get("size")
        # A model's own Normalize comes before its vectors are shortened, and the user's after.
        if normalize is None and pooling != "none" and options.get("normalize"):
            self._steps = [*self._steps, {"kind": "Normalize"}]
        self._normalize = normalize

    def __call__(self, x: Array, batch: Batch) -> Array:
        if self._modes != ["none"]:
            x = np.stack([self._pooled(text) for text in np.split(x, batch.starts[1:])])
        for step in self._steps:
            x = self._step(x, step)
        x = x[:, : self._size]
        return _unit(x) if self._normalize else x

    def _pooled(self, x: Array) -> Array:
        first = min(self._skipped, len(x) - 1)
        places = np.arange(first, len(x)) + 1
        return np.concatenate([_POOLINGS[mode](x[first:], places) for mode in self._modes])

    def _step(self, x: Array, step: Mapping[str, Any]) -> Array:
        def weights(name: str) -> list[Array]:
            return [to_host(p.value) for p in self._model.dense(f"{step['name']}.{name}")]

        if step["kind"] == "Normalize":
            return _unit(x)
        if step["kind"] == "LayerNorm":
            gain, bias = weights("norm")
            centred = x - x.mean(axis=1, keepdims=True)
            return gain * centred / np.sqrt(x.var(axis=1, keepdims=True) + 1e-5) + bias
        matrix, bias = weights("linear")
        y = _activate(x @ matrix.T + bias, step["activation"])
        if not step["residual"]:
            return y
        return y + (x if x.shape == y.shape else x @ weights("residual")[0].T)


def _activate(x: Array, name: str) -> Array:
    """By torch's names. These few numbers are on the host, whatever the backend."""
    from scipy.special import expit, ndtr

    functions: dict[str, Callable[[Array], Array]] = {
        "Identity": lambda x: x,
        "Tanh": np.tanh,
        "ReLU": lambda x: np.maximum(x, 0),
        "GELU": lambda x: x * ndtr(x),
        "Sigmoid": expit,
    }
    return functions[name](x)


def _unit(x: Array) -> Array:
    return x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-12)
