"""Say which of a text's tokens made a classifier, or a regression, answer as it did."""

from numbers import Integral
from typing import Any

import numpy as np

from minibert.architectures.frozen import frozen
from minibert.architectures.inside import look_inside
from minibert.architectures.model import Model
from minibert.architectures.tensors import LAYER_MIX
from minibert.arrays import Array, Backward
from minibert.backends import finite, require_gradients
from minibert.checkpoints.folders import as_model
from minibert.checkpoints.label_scale import scale_of
from minibert.data.examples import Example
from minibert.data.files import PathLike
from minibert.data.items import CutCounter, Item
from minibert.messages import MinibertError, listed, log, quoted
from minibert.model.batch import Batch
from minibert.model.layer_mix import layer_mix
from minibert.tasks.attribution import integrated_gradients, occlusion
from minibert.text.tokenizer import Encoding
from minibert.workflows.examples import as_examples
from minibert.workflows.limits import length_limit
from minibert.workflows.tasks.task import Task

METHODS = "integrated-gradients", "occlusion"
_STEPS = 32, 64, 128, 256, 512, 1024  # until the scores add up
_NEAR_ENOUGH, _TOO_FAR = 0.01, 0.02
_TOKENS_AT_ONCE = 512


def explain(
    model: Model | PathLike,
    text: str,
    pair: str | None = None,
    *,
    method: str = "integrated-gradients",
    label: str | None = None,
    steps: int | None = None,
    max_length: int | None = None,
) -> dict[str, Any]:
    """Each token's share of a label's logit, as {"tokens", "scores", "label", "change", "error"}.

    The label is the predicted one, unless you name another. `change` is how far its logit lies
    above that of a text of padding, and `error` by what fraction of that the scores' sum misses it.
    `method` may also be "occlusion". By default, the `steps` double until the error is under 1%.
    """
    if method not in METHODS:
        raise MinibertError(f"--method must be {' or '.join(METHODS)}, not {method!r}.")
    if steps is not None and not (isinstance(steps, Integral) and 1 <= steps <= 4096):
        raise MinibertError(f"--steps must be a whole number from 1 to 4,096, not {steps!r}.")
    if method != "occlusion":
        require_gradients("a gradient")
    (example,), model = as_examples(Example(text, pair, where="The text")), as_model(model)
    if (task := Task.of(model)).name not in ("classify", "regress"):
        raise MinibertError(
            f"`explain` is for classify and regress, and this model is for {task.name}."
        )
    if label is not None and label not in task.labels:
        known = f"it has {listed(task.labels)}" if task.labels else "leave out --label"
        raise MinibertError(f"This model has no label {quoted(label)}; {known}.")
    cuts = CutCounter(length_limit(model, max_length, model.config.positions))
    encoding = model.tokenizer.encode(example.text, example.pair, cuts.max_length)
    cuts.count([Item([encoding])])
    cuts.report("inputs")

    with frozen(model.parameters):
        logits = _Logits(model, task, encoding)
        is_added = np.array([offsets == (0, 0) for offsets in encoding.offsets])
        x, top = logits.of_ids(np.array(encoding.ids))
        blank, bottom = logits.of_ids(np.where(is_added, encoding.ids, model.tokenizer.pad_id))
        logits.output = output = int(top.argmax()) if label is None else task.labels.index(label)
        change, at_once = float(top[output] - bottom[output]), max(_TOKENS_AT_ONCE // len(x), 1)
        if method == "occlusion":
            scores = occlusion(logits, x, blank, at_once)
        else:
            for count in [steps] if steps else _STEPS:
                scores = integrated_gradients(logits, x, blank, count, at_once)
                if (miss := _error(scores, change)) < _NEAR_ENOUGH:
                    break
            if miss > _TOO_FAR:
                log.warning(
                    f"With {count:,} steps, the scores miss the change by {miss:.1%}; "
                    "try more --steps."
                )
    unit = scale_of(model.purpose)
    found = {"tokens": encoding.tokens, "scores": (unit * scores).tolist()}
    name = task.labels[output] if task.labels else None
    return found | {"label": name, "change": unit * change, "error": _error(scores, change)}


def _error(scores: Array, change: float) -> float:
    return abs(float(scores.sum()) - change) / max(abs(change), 1e-6)


class _Logits:
    """The model as a function of its embeddings, which `look_inside` puts in for its own."""

    def __init__(self, model: Model, task: Task, encoding: Encoding) -> None:
        self._model, self._task, self._encoding = model, task, encoding
        self.output = 0  # which of the logits to explain

    def of_ids(self, ids: Array) -> tuple[Array, Array]:
        """A text's embeddings, and all of its logits."""
        with look_inside("embeddings") as inside:
            logits, _ = self._run(
                Batch(ids, np.array(self._encoding.segments), np.array([len(ids)]))
            )
        return finite(inside.values["embeddings"]), finite(logits)[0]

    def __call__(self, embeddings: Array) -> tuple[Array, Backward]:
        rows = embeddings.reshape(-1, embeddings.shape[-1])
        with look_inside(replace={"embeddings": rows}) as inside:
            logits, logits_backward = self._run(Batch.pack([self._encoding] * len(embeddings)))

        def backward(dscores: Array) -> Array:
            dlogits = dscores[:, None] * (np.arange(logits.shape[1]) == self.output)
            logits_backward(np.asarray(dlogits, logits.dtype, like=logits))
            return finite(inside.gradients["embeddings"]).reshape(embeddings.shape)

        return finite(logits)[:, self.output], backward

    def _run(self, batch: Batch) -> tuple[Array, Backward[None]]:
        """In training, the gradient stops at a mix of the layers. Here it goes on."""
        model = self._model
        states, states_backward = model.hidden_states(batch)
        if LAYER_MIX not in model.parameters:
            logits, backward = self._task.head(model, states[-1], batch)
            return logits, lambda dlogits: states_backward({-1: backward(dlogits)})
        mixed, mix_backward = layer_mix(states, model.parameters[LAYER_MIX])
        logits, backward = self._task.head(model, mixed, batch)
        return logits, lambda d: states_backward(dict(enumerate(mix_backward(backward(d)))))
