"""Fine-tuning (section 3.2): put a task's head on a pretrained encoder, and train them both."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from minibert import plots
from minibert.architectures.architecture import body_shapes, head_shapes
from minibert.architectures.model import Model, Purpose
from minibert.architectures.tensors import CLASSIFIER, LAYER_MIX
from minibert.arrays import Array, LossBackward
from minibert.checkpoints.adapters import write_adapter
from minibert.checkpoints.folders import as_model
from minibert.checkpoints.hub import name_of
from minibert.checkpoints.label_scale import LABEL_SCALE, output_layer, scale_of
from minibert.data.collections import collection_of
from minibert.data.columns import Columns
from minibert.data.examples import Example
from minibert.data.files import PathLike
from minibert.data.items import CutCounter, Item
from minibert.data.names import with_encoding
from minibert.messages import MinibertError, listed, log
from minibert.ops import softmax
from minibert.training import loop
from minibert.training.adapting import Adapting
from minibert.training.ranks import together
from minibert.training.rescue import drawing
from minibert.training.run_folder import RunFolder
from minibert.training.settings import Settings, sequence_length, usual_rate
from minibert.training.watching import Callback
from minibert.workflows.examples import Data, hold_out, labelled_examples
from minibert.workflows.exams import task_exam
from minibert.workflows.inference import predictions
from minibert.workflows.retrieval import retrieval_scores
from minibert.workflows.tasks.built_in import BuiltInTask
from minibert.workflows.tasks.class_weights import balance, require_classes
from minibert.workflows.tasks.retrieve import Retrieve
from minibert.workflows.tasks.seq2seq import Seq2Seq
from minibert.workflows.tasks.task import Task, for_a_step, task_class

_FROZEN_RATE = 3e-3  # a head alone can take much larger steps than an encoder
_LORA_RATES = 5e-4, 3e-3  # within these, an adapter takes ten times the rate of a whole model
TUNING_RATE = "tuning_rate"  # an option of a model whose weights are larger than the paper's


class Result(NamedTuple):
    """The trained model, its held-out scores, and each step's loss, rate and speed."""

    model: Model
    metrics: dict[str, Any]  # on held-out data
    history: list[dict[str, float]]  # each step's line of metrics.jsonl


@together()
def finetune(
    task: str,
    train: Data,
    *,
    model: Model | PathLike = "tiny",
    dev: Data | None = None,
    output: PathLike | None = None,
    columns: Columns | None = None,
    encoding: str | None = None,
    frozen: bool = False,
    lora: int | None = None,
    freeze: int = 0,
    class_weights: str | None = None,
    settings: Settings = Settings(),
    callback: Callback | None = None,
) -> Result:
    """Train a copy of `model` to "classify", "regress", "tag", "qa", "choose", and so on.

    "seq2seq" needs a T5, and "retrieve" takes queries with their passages. Without `dev`, a tenth
    of `train` is held out. With `frozen`, the encoder stays as it is, and the head learns from a
    mix of its layers (section 5.3). `lora` trains changes of that rank to the layers' matrices, and
    `freeze` leaves the embeddings and so many layers alone. `class_weights` may be "balanced".
    `callback(entry, model)` is called after each step, with that step's entry of the history.
    """
    folder, columns = RunFolder(output, settings), with_encoding(columns, encoding)
    _check_what_trains(frozen, lora, freeze, settings)
    head, examples, held_out = read_task(task, train, dev, columns, settings.seed, folder)
    if frozen and isinstance(head, Seq2Seq | Retrieve):
        raise MinibertError(f"--frozen trains a small head, and {task} has none; leave it out.")
    if class_weights is not None:
        require_classes(head, class_weights)
        balance(head, examples)

    base = name_of(model) if lora and isinstance(model, str | os.PathLike) else None
    model = with_head(as_model(model, move=False), head, frozen, settings)
    start_bias(model, head, examples)
    rate = _FROZEN_RATE if frozen else tuning_rate(model)
    rate = min(max(10 * rate, _LORA_RATES[0]), _LORA_RATES[1]) if lora else rate
    settings = replace(settings, lr=settings.lr or rate, max_length=model.purpose.max_length)
    fixed = body_shapes(model.architecture, model.config) if frozen else {}
    flags = {"--lora": lora, "--freeze": freeze or None, "--class-weights": class_weights}
    objective = Supervised(head, prepared_items(head, examples, model), flags=flags)
    held = (
        Adapting(model, lora and int(lora), int(freeze), settings.seed) if lora or freeze else None
    )
    exam = task_exam(model, head, held_out)
    with folder:
        loop.train(
            model,
            objective,
            settings,
            folder,
            lambda name: float(name not in fixed),
            exam,
            callback,
            held,
        )
        if held and lora and folder.path:
            write_adapter(model, held.adapter(), int(lora), base, folder.path / "adapter")
        folder.save_model(model)
        metrics = scores_and_figures(model, head, held_out, folder.path)
        if frozen:
            metrics["layer_mix"] = softmax(model.parameters[LAYER_MIX].value)[0].tolist()
        folder.finish(metrics)
    return Result(model, metrics, folder.history)


def _check_what_trains(frozen: bool, lora: int | None, freeze: int, settings: Settings) -> None:
    for flag, value, least in ("--lora", 1 if lora is None else lora, 1), ("--freeze", freeze, 0):
        if not isinstance(value, Integral) or isinstance(value, bool) or value < least:
            raise MinibertError(
                f"{flag} must be a whole number of at least {least}, not {value!r}."
            )
    if frozen and (settings.layer_decay != 1 or settings.gradual_unfreezing):
        raise MinibertError(
            "--frozen trains no layers, so it cannot go with --layer-decay or --gradual-unfreezing."
        )
    if (lora or freeze) and (frozen or settings.tensor_parallel > 1):
        raise MinibertError("--lora and --freeze go with neither --frozen nor --tensor-parallel.")


def tuning_rate(model: Model) -> float:
    usual = usual_rate(model.config.hidden_size) * model.architecture.rate_factor
    return float(model.purpose.options.get(TUNING_RATE, usual))


def inherited(model: Model) -> dict[str, Any]:
    """The options that pass from a model to whatever is trained from it."""
    return {name: value for name, value in model.purpose.options.items() if name == TUNING_RATE}


def purpose_of(task: Task, max_length: int, start: Model) -> Purpose:
    """A task that came from a teacher has the teacher's rate, which may not suit `start`."""
    options = {name: value for name, value in task.options.items() if name != TUNING_RATE}
    return Purpose(task.name, task.labels, max_length, options | inherited(start))


def read_task(
    name: str, train: Data, dev: Data | None, columns: Columns | None, seed: int, folder: RunFolder
) -> tuple[Task, list[Example], list[Example]]:
    """The task with its labels, the examples to train on, and those to score."""
    kind, examples = task_class(name), labelled_examples(name, train, "train", columns)
    task = kind.for_examples(examples)
    if name == "regress" and folder.resumes_a_first_release():  # which scaled no labels
        task.options.pop(LABEL_SCALE, None)
    if len(paired := {example.pair is not None for example in examples}) == 1:
        task.options["pairs"] = paired.pop()
    return task, *training_and_dev(task, examples, dev, columns, seed)


def training_and_dev(
    task: Task, examples: Sequence[Example], dev: Data | None, columns: Columns | None, seed: int
) -> tuple[list[Example], list[Example]]:
    examples = task.check(examples)
    if dev is None:
        return hold_out(task, examples, seed)
    return examples, task.check(labelled_examples(task.name, dev, "dev", columns))


def with_head(
    pretrained: Model, task: Task, frozen: bool, settings: Settings, keep_order: bool = False
) -> Model:
    """A copy for the task. Unless `keep_order`, the task may take the model's order of labels."""
    config, before = pretrained.config, pretrained.purpose
    if settings.dropout is not None:
        config = config.with_dropout(settings.dropout)
    shapes = head_shapes(pretrained.architecture, config, task.head_shapes(config))
    shapes |= {LAYER_MIX: (config.layers + 1,)} if frozen else {}
    reusable = dict(pretrained.parameters)
    same = before.labels == task.labels if keep_order else set(before.labels) == set(task.labels)
    if before.task == task.name and same:
        task.labels = before.labels  # go on training the same head, in its own order
    else:  # a head for other labels may have the right shape, but it means something else
        kept = pretrained.architecture.kept_head
        reusable = {n: p for n, p in reusable.items() if n not in shapes or n.startswith(kept)}
    if new := [name for name in shapes if name not in reusable]:
        log.info(f"New, untrained weights: {listed(new)}.")
    model = pretrained.create(
        config,
        pretrained.tokenizer,
        shapes,
        start_from=reusable,
        seed=settings.seed,
        dtype=pretrained.parameters.flat.value.dtype,
    )
    if isinstance(task, Retrieve) and before.options.get("pooling") == "cls":
        task.options["pooling"] = "cls"
    max_length = sequence_length(settings, config.positions, task.max_length)
    model.purpose = purpose_of(task, max_length, pretrained)
    if before.task == task.name == "regress":  # the same predictions, on the new data's scale
        for name in output_layer(model.architecture, config):
            with model.parameters[name].edit() as value:
                value *= scale_of(before) / scale_of(model.purpose)
    return model


def start_bias(model: Model, task: Task, examples: Sequence[Example]) -> None:
    """Unless the head has been trained before."""
    bias = model.parameters.get(f"{CLASSIFIER}.bias")
    first = task.first_bias(examples) if isinstance(task, BuiltInTask) else None
    if bias is not None and first is not None and not bias.value.any():
        with bias.edit() as value:
            value[...] = np.asarray(first, like=value)


def prepared_items(
    task: Task, examples: Sequence[Example], model: Model, max_length: int | None = None
) -> list[Item]:
    cuts, prepared = CutCounter(max_length or model.purpose.max_length or task.max_length), []
    for example in examples:
        items = task.prepare(example, model.tokenizer, cuts.max_length)
        cuts.count(items)
        prepared += items
    cuts.report("training examples")
    return prepared


def scores_and_figures(
    model: Model, task: Task, held_out: Sequence[Example], folder: Path | None
) -> dict[str, Any]:
    if not held_out:
        return {"examples": 0}
    if isinstance(task, Retrieve):
        return retrieval_scores(model, collection_of(held_out))
    guesses = [guess for _, guess in predictions(model, task, held_out, total=len(held_out))]
    if folder and isinstance(task, BuiltInTask):
        with drawing():
            for name, figure in task.figures(held_out, guesses).items():
                plots.save(figure, folder / name)
    return task.score(held_out, guesses) | {"examples": len(held_out)}


@dataclass
class Supervised:
    """A task and its training set, as the loop's Objective."""

    task: Task
    prepared: list[Item]
    flags: Mapping[str, Any] = field(default_factory=dict, kw_only=True)  # a resume must keep them

    def __len__(self) -> int:
        return len(self.prepared)

    def items(self, indices: Array, rng: np.random.Generator) -> list[Item]:
        return for_a_step(self.task, [self.prepared[index] for index in indices], rng)

    def loss(
        self, model: Model, items: Sequence[Item], whole: Sequence[Item], keys: Array
    ) -> tuple[Array, LossBackward[None]]:
        return self.task.training_loss(model, items, whole, keys)

    def fingerprint(self) -> dict[str, Any]:
        digest = hashlib.sha256()
        for item in self.prepared:
            digest.update(repr(([e.ids for e in item.encodings], item.target)).encode())
        data = f"{len(self):,} items with hash {digest.hexdigest()[:12]}"
        return {"the task": self.task.name, "the training data": data, **self.flags}
