"""Fine-tune one encoder for several tasks at once."""

import re
from collections.abc import Mapping
from dataclasses import replace

from minibert.architectures.architecture import body_shapes, head_shapes
from minibert.architectures.model import Model, Purpose
from minibert.backends import current_backend
from minibert.checkpoints.folders import as_model, require_no_model, write_model
from minibert.data.files import PathLike
from minibert.messages import MinibertError, quoted
from minibert.training import loop, mt_dnn
from minibert.training.interrupts import uninterrupted
from minibert.training.ranks import together
from minibert.training.run_folder import RunFolder
from minibert.training.settings import Settings, sequence_length
from minibert.training.watching import Callback
from minibert.workflows.examples import Data
from minibert.workflows.exams import joint_exam, task_exam
from minibert.workflows.finetune import (
    Result,
    Supervised,
    inherited,
    prepared_items,
    purpose_of,
    read_task,
    scores_and_figures,
    start_bias,
    tuning_rate,
)


@together()
def multitask(
    tasks: Mapping[str, tuple[str, Data] | tuple[str, Data, Data | None]],
    *,
    model: Model | PathLike = "tiny",
    output: PathLike | None = None,
    settings: Settings = Settings(),
    callback: Callback | None = None,
) -> dict[str, Result]:
    """Train a copy of `model` with a head for each of {name: (task, train) or (task, train, dev)}.

    Each name gets an ordinary fine-tuned model, with the shared encoder and its own head, saved in
    `output/name`. `output` itself gets the encoder with all the heads, to fine-tune further.
    """
    folder = RunFolder(output, settings)
    _check_names(tasks, folder)
    data = {
        name: read_task(task, train, dev[0] if dev else None, None, settings.seed, folder)
        for name, (task, train, *dev) in tasks.items()
    }
    start = as_model(model, move=False)
    architecture, config, dtype = (
        start.architecture,
        start.config,
        start.parameters.flat.value.dtype,
    )
    if settings.dropout is not None:
        config = config.with_dropout(settings.dropout)
    heads = [
        head_shapes(architecture, config, task.head_shapes(config)) for task, _, _ in data.values()
    ]
    shapes, weights = (
        {},
        {name: start.parameters[name] for name in body_shapes(architecture, config)},
    )
    for index, head in enumerate(heads):
        for name, shape in head.items():
            shapes[mt_dnn.head_prefix(index) + name] = shape
            if (
                name.startswith(architecture.kept_head) and name in start.parameters
            ):  # each tunes its own copy
                weights[mt_dnn.head_prefix(index) + name] = start.parameters[name]
    shared = start.create(
        config, start.tokenizer, shapes, start_from=weights, seed=settings.seed, dtype=dtype
    )
    shared.purpose = Purpose("multitask", options={"heads": list(tasks)} | inherited(start))

    purposes, objectives = [], {}
    for index, (name, (task, examples, _)) in enumerate(data.items()):
        start_bias(mt_dnn.with_head(shared, index), task, examples)
        max_length = sequence_length(settings, config.positions, task.max_length)
        purposes.append(purpose_of(task, max_length, start))
        objectives[name] = Supervised(task, prepared_items(task, examples, start, max_length))
    settings = replace(settings, lr=settings.lr or tuning_rate(start))
    exams = {}
    for index, (name, (task, _, held_out)) in enumerate(data.items()):
        view = mt_dnn.with_head(shared, index)
        view.purpose = purposes[index]
        if exam := task_exam(view, task, held_out):
            exams[name] = exam
    with folder:
        objective = mt_dnn.MultiTask(objectives)
        loop.train(shared, objective, settings, folder, exam=joint_exam(exams), callback=callback)
        singles = {}
        with uninterrupted():
            for index, name in enumerate(data):
                own = mt_dnn.with_head(shared, index).parameters
                singles[name] = single = start.create(
                    config, start.tokenizer, heads[index], start_from=own, dtype=dtype
                )
                single.purpose = purposes[index]
                if folder.path:
                    write_model(single, folder.path / name)
            folder.save_model(shared)
        results = {}
        for name, (task, _, held_out) in data.items():
            single = singles[name].to(current_backend().name)
            path = folder.path and folder.path / name
            metrics = scores_and_figures(single, task, held_out, path)
            results[name] = Result(single, metrics, folder.history)
        folder.finish({name: result.metrics for name, result in results.items()})
    return results


def _check_names(tasks: Mapping[str, tuple[object, ...]], folder: RunFolder) -> None:
    if len(tasks) < 2:
        raise MinibertError("Give two tasks or more; for one, use `finetune`.")
    folded = [str(name).casefold() for name in tasks]  # as some file systems do
    for name, entry in tasks.items():
        plain = isinstance(name, str) and re.fullmatch(r"\w[\w-]*", name)
        if not plain or name.casefold() == "checkpoint" or folded.count(name.casefold()) > 1:
            raise MinibertError(
                f"{quoted(name)} cannot name a task's folder; use letters, digits, - and _, a "
                'different name for each task, and not "checkpoint".'
            )
        if isinstance(entry, str) or len(entry) not in (2, 3):
            raise MinibertError(f"Give {name} as (task, train) or (task, train, dev).")
        if folder.path and not folder.resuming:
            require_no_model(folder.path / name)
