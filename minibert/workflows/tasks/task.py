"""What all fine-tuning tasks share (section 4): only the head, and its input and output, differ."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from minibert.architectures.heads import run_head
from minibert.architectures.model import Model
from minibert.architectures.tensors import LAYER_MIX, sentence_shapes
from minibert.architectures.unread import skipping_unread_rows
from minibert.arrays import Array, Backward, LossBackward, Shape
from minibert.backends import to_host
from minibert.data.columns import Columns, Roles
from minibert.data.examples import Example
from minibert.data.items import Item
from minibert.data.texts import read_examples
from minibert.messages import MinibertError, listed
from minibert.model.batch import Batch
from minibert.model.config import Config
from minibert.model.layer_mix import layer_mix
from minibert.randomness import fold
from minibert.text.tokenizer import Tokenizer

Prediction = dict[str, Any]
TASKS: dict[str, type["Task"]] = {}


class Task(ABC):
    """Subclass it with a `name`, and `finetune`, `evaluate` and `predict` know the task.

    The defaults suit one text, or a pair, with an output for each label.
    """

    name: ClassVar[str]
    max_length: ClassVar[int] = 128  # unless the user sets another
    per_token: ClassVar[bool] = False  # does the head give a row for each token, or each sequence?

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            TASKS[cls.name] = cls

    def __init__(self, labels: Sequence[str] = (), options: Mapping[str, Any] | None = None):
        self.labels, self.options = tuple(labels), dict(options or {})  # saved with the model

    @staticmethod
    def of(model: Model) -> "Task":
        """The task that a model was fine-tuned for, with its labels."""
        purpose = model.purpose
        if purpose.task in (None, "pretrain"):
            raise MinibertError(
                "This model has not been fine-tuned for a task; use `finetune` first, or "
                "`fill-mask` and `embed`, which need no task."
            )
        if purpose.task == "multitask" and purpose.task not in TASKS:
            raise MinibertError(
                "This model has a head for each of several tasks; give the folder inside it for "
                f"the one that you want: {listed(purpose.options.get('heads', ()))}."
            )
        if purpose.task not in TASKS:
            raise MinibertError(
                f"This model's task, {purpose.task!r}, is not built in; define its Task class in "
                "Python before you use the model."
            )
        return TASKS[purpose.task](purpose.labels, purpose.options)

    @classmethod
    def read(cls, path: Path, columns: Columns, labelled: bool) -> Iterable[Example]:
        """The examples in a file."""
        needed = ["text", "label"] if labelled else ["text"]
        return read_examples(path, columns, Roles(needed, ["pair"]))

    @classmethod
    def for_examples(cls, examples: Sequence[Example]) -> Self:
        """Learn the labels, or other options, from the training set."""
        return cls()

    def check(self, examples: Sequence[Example]) -> list[Example]:
        """Return labelled examples with their labels in standard form, or say what is wrong."""
        return list(examples)

    def head_shapes(self, config: Config) -> dict[str, Shape]:
        """The head's parameters, by name."""
        return sentence_shapes(config, len(self.labels) or 1)

    def prepare(self, example: Example, tokenizer: Tokenizer, max_length: int) -> list[Item]:
        """Tokenize an example. A long one may become several items."""
        return [Item([tokenizer.encode(example.text, example.pair, max_length)], example.label)]

    def head(self, model: Model, hidden: Array, batch: Batch) -> tuple[Array, Backward]:
        """From the encoder's (N, H) output to the logits."""
        return run_head("sentence_head", model, hidden, batch)

    @abstractmethod
    def loss(
        self, logits: Array, items: Sequence[Item], whole: Sequence[Item]
    ) -> tuple[Array, LossBackward]:
        """The sum of these items' losses, over the number of targets in the `whole` step."""

    @abstractmethod
    def decode(self, example: Example, items: Sequence[Item], logits: list[Array]) -> Prediction:
        """An example's prediction, from the rows of logits of each of its items."""

    @abstractmethod
    def score(
        self, examples: Sequence[Example], predictions: Sequence[Prediction]
    ) -> dict[str, Any]:
        """The metrics, by name."""

    def training_loss(
        self,
        model: Model,
        items: Sequence[Item],
        whole: Sequence[Item] | None = None,
        keys: Array | None = None,
    ) -> tuple[Array, LossBackward[None]]:
        """Encoder, head and loss. With `keys`, one for each item, dropout is on."""
        batch = batch_of(items, keys, inference=LAYER_MIX in model.parameters)
        logits, logits_backward = _logits(self, model, batch)
        loss, loss_backward = self.loss(logits, items, whole or items)

        def backward(dloss: float) -> None:
            logits_backward(loss_backward(dloss))

        return loss, backward

    def _for_a_step(self, items: list[Item], rng: np.random.Generator) -> list[Item]:
        return items

    def _to_decode(self, model: Model, items: Sequence[Item]) -> list[Array]:
        logits, _ = _logits(self, model, batch_of(items, inference=True))
        rows = [sum(len(e.ids) if self.per_token else 1 for e in item.encodings) for item in items]
        return np.split(to_host(logits), np.cumsum(rows)[:-1])


def for_a_step(task: Task, items: list[Item], rng: np.random.Generator) -> list[Item]:
    """Prepared items, with anything that the task draws afresh each time."""
    return task._for_a_step(items, rng)


def infer(task: Task, model: Model, items: Sequence[Item]) -> list[Array]:
    """What `decode` takes for each item: its rows of logits."""
    return task._to_decode(model, items)


def _logits(task: Task, model: Model, batch: Batch) -> tuple[Array, Backward[Any]]:
    features_backward: Backward[Any]
    if LAYER_MIX in model.parameters:  # the encoder is frozen: gradients stop at the mix
        states, _ = model.hidden_states(batch)
        features, features_backward = layer_mix(states, model.parameters[LAYER_MIX])
    else:
        with skipping_unread_rows(model, batch) if type(task).head is Task.head else nullcontext():
            features, features_backward = model.encode(batch)
    logits, head_backward = task.head(model, features, batch)
    return logits, lambda dlogits: features_backward(head_backward(dlogits))


def task_class(name: str) -> type[Task]:
    if name not in TASKS:
        raise MinibertError(f"There is no task {name!r}; choose one of {listed(TASKS)}.")
    return TASKS[name]


def batch_of(items: Sequence[Item], keys: Array | None = None, inference: bool = False) -> Batch:
    if keys is not None:  # an item may have several sequences
        counts = [len(item.encodings) for item in items]
        keys = fold(np.repeat(keys, counts), [i for count in counts for i in range(count)])
    return Batch.pack([e for item in items for e in item.encodings], keys, inference=inference)
