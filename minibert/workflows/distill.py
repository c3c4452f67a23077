"""Train a small student for the task of a fine-tuned teacher."""

import re
from dataclasses import replace

from minibert.architectures.architecture import body_shapes, config_for
from minibert.architectures.inside import look_inside
from minibert.architectures.model import Model
from minibert.architectures.tensors import LAYER_MIX, dense_shapes
from minibert.arrays import Shape
from minibert.backends import current_backend
from minibert.checkpoints.folders import as_model
from minibert.data.columns import Columns
from minibert.data.files import PathLike
from minibert.data.names import with_encoding
from minibert.messages import MinibertError, log
from minibert.model.batch import Batch
from minibert.model.config import Config
from minibert.training import loop
from minibert.training.budget import require_room_for_weights
from minibert.training.distillation import PROJECTION, matching_layers
from minibert.training.ranks import together
from minibert.training.run_folder import RunFolder
from minibert.training.settings import Settings
from minibert.training.watching import Callback
from minibert.workflows.distillation import Distillation, Recipe
from minibert.workflows.examples import Data, labelled_examples
from minibert.workflows.exams import task_exam
from minibert.workflows.finetune import (
    Result,
    prepared_items,
    scores_and_figures,
    start_bias,
    training_and_dev,
    tuning_rate,
    with_head,
)
from minibert.workflows.limits import length_limit
from minibert.workflows.tasks.built_in import BuiltInTask
from minibert.workflows.tasks.class_weights import CLASS_WEIGHTS
from minibert.workflows.tasks.task import TASKS, Task


@together()
def distill(
    teacher: Model | PathLike,
    train: Data,
    *,
    model: Model | PathLike | None = None,
    size: str | Config | None = None,
    dev: Data | None = None,
    output: PathLike | None = None,
    columns: Columns | None = None,
    encoding: str | None = None,
    temperature: float = 2.0,
    label_weight: float = 1.0,
    soft_weight: float = 1.0,
    hidden_weight: float = 1.0,
    attention_weight: float = 1.0,
    settings: Settings = Settings(),
    callback: Callback | None = None,
) -> Result:
    """Train a student on labels, and on a teacher's soft targets, hidden states and attention.

    The student is a copy of `model`, which must have the teacher's vocabulary; or a new model of
    some `size`; or else every second layer of the teacher, as DistilBERT began.
    """
    if model is not None and size:
        raise MinibertError("Give the student as --model or as --size, not both.")
    recipe = Recipe(temperature, label_weight, soft_weight, hidden_weight, attention_weight)
    folder = RunFolder(output, settings)
    if settings.tensor_parallel > 1:
        raise MinibertError("--tensor-parallel does not work for distillation; leave it out.")
    teacher = as_model(teacher)
    task = Task.of(teacher) if teacher.purpose.task in TASKS else None
    if not isinstance(task, BuiltInTask):
        raise MinibertError(
            "The teacher must be fine-tuned for classify, regress, tag, qa or choose; "
            "use `finetune` first."
        )
    task.options.pop(CLASS_WEIGHTS, None)  # they were for the teacher's data
    columns = with_encoding(columns, encoding)
    examples = labelled_examples(task.name, train, "train", columns)
    examples, held_out = training_and_dev(task, examples, dev, columns, settings.seed)
    if task.name == "tag" and (new := {t for e in examples for t in e.label} - {*task.labels}):
        raise MinibertError(f"The teacher does not know the tag {min(new)!r}; use its own data.")

    student = _student(teacher, model, size, settings.seed)
    max_length = length_limit(teacher, settings.max_length, task.max_length)
    settings = replace(
        settings,
        lr=settings.lr or tuning_rate(student),
        max_length=settings.max_length or min(max_length, student.config.positions),
    )
    student = with_head(student, task, False, settings, keep_order=True)
    student = student.to(current_backend().name)
    start_bias(student, task, examples)
    if attention_weight and not (_attends(student) and _attends(teacher)):
        log.info("Leaving out the attention term, which needs attention in both models.")
        recipe = replace(recipe, attention_weight=0)
    own = {name: parameter.shape for name, parameter in student.parameters.items()}
    widths = student.config.hidden_size, teacher.config.hidden_size
    if hidden_weight and widths[0] != widths[1]:
        student = _rebuilt(student, own | dense_shapes(PROJECTION, *widths), settings.seed)

    objective = Distillation(task, prepared_items(task, examples, student), teacher, recipe)
    exam = task_exam(student, task, held_out)
    with folder:
        loop.train(student, objective, settings, folder, exam=exam, callback=callback)
        student = _rebuilt(student, own).to(current_backend().name)
        folder.save_model(student)
        metrics = scores_and_figures(student, task, held_out, folder.path)
        for name, whose in ("parameters", student), ("teacher_parameters", teacher):
            metrics[name] = whose.parameters.flat.value.size
        folder.finish(metrics)
    return Result(student, metrics, folder.history)


def _student(
    teacher: Model, model: Model | PathLike | None, size: str | Config | None, seed: int
) -> Model:
    if model is not None:
        student = as_model(model, move=False)
        if student.tokenizer.vocabulary != teacher.tokenizer.vocabulary:
            raise MinibertError(
                "The student's vocabulary is not the teacher's, so their tokens cannot be "
                "compared; choose another --model, or a new student with --size."
            )
        return student
    if size:
        config = size if isinstance(size, Config) else Config.of_size(size)
        config = replace(config, vocab_size=len(teacher.tokenizer))
        config = config_for(teacher.architecture, config, like=teacher.config)
        require_room_for_weights(body_shapes(teacher.architecture, config))
        return teacher.create(config, teacher.tokenizer, seed=seed)
    return _every_second_layer(teacher)


def _every_second_layer(teacher: Model) -> Model:
    if teacher.config.layers < 2:
        raise MinibertError("The teacher has too few layers to halve; give --size or --model.")
    config = replace(teacher.config, layers=teacher.config.layers // 2)
    kept = matching_layers(config.layers, teacher.config.layers)
    head = (
        teacher.parameters.keys()
        - body_shapes(teacher.architecture, teacher.config).keys()
        - {LAYER_MIX}
    )
    shapes = {name: p.shape for name, p in teacher.parameters.items() if name in head}
    weights = {
        name: teacher.parameters[re.sub(r"(?<=layer\.)\d+", lambda m: str(kept[int(m[0])]), name)]
        for name in body_shapes(teacher.architecture, config) | shapes
    }
    dtype = teacher.parameters.flat.value.dtype
    student = teacher.create(config, teacher.tokenizer, shapes, start_from=weights, dtype=dtype)
    student.purpose = teacher.purpose
    return student


def _rebuilt(model: Model, shapes: dict[str, Shape], seed: int = 0) -> Model:
    """The same model with more tensors, or fewer."""
    weights, dtype = model.parameters, model.parameters.flat.value.dtype
    new = model.create(
        model.config, model.tokenizer, shapes, start_from=weights, seed=seed, dtype=dtype
    )
    new.purpose = model.purpose
    return new


def _attends(model: Model) -> bool:
    """Does every layer have attention weights to compare? One token through it will tell."""
    batch = Batch.pack([model.tokenizer.encode("a", max_length=3)], inference=True)
    with look_inside() as inside:
        model.hidden_states(batch)
    layers = range(model.config.layers)
    return bool(layers) and all(f"layer.{depth}.weights" in inside.values for depth in layers)
