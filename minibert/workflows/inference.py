"""Use a fine-tuned model: predict, and score the predictions."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from minibert.architectures.model import Model
from minibert.backends import finite
from minibert.checkpoints.folders import as_model
from minibert.data.collections import collection_of
from minibert.data.columns import Columns
from minibert.data.datasets import is_named
from minibert.data.examples import Example
from minibert.data.files import PathLike, require_new
from minibert.data.items import CutCounter, batches, lengths_in
from minibert.data.names import with_encoding
from minibert.data.spreadsheet import write_table
from minibert.messages import MinibertError, log, progress
from minibert.training.settings import Settings, sequence_length
from minibert.workflows.examples import Data, Text, as_examples, labelled_examples, read_data
from minibert.workflows.grammar import grammar_scores, minimal_pairs
from minibert.workflows.limits import length_limit
from minibert.workflows.retrieval import collection_in, retrieval_scores
from minibert.workflows.tasks.built_in import BuiltInTask
from minibert.workflows.tasks.qa import THRESHOLD
from minibert.workflows.tasks.retrieve import Retrieve
from minibert.workflows.tasks.task import Prediction, Task, infer


def predict(
    model: Model | PathLike,
    texts: Text | Iterable[Text],
    *,
    max_length: int | None = None,
    no_answer_threshold: float | None = None,
) -> list[Prediction]:
    """A prediction for each input: a text, a (text, pair) in a list, or an Example."""
    model, examples = as_model(model), list(as_examples(texts))
    task = _task_of(model, no_answer_threshold)
    if task.name in ("classify", "regress", "tag", "qa") and any(len(e.choices) for e in examples):
        log.warning(f"Ignoring the choices, which are for choose; this model is for {task.name}.")
    if task.name in ("tag", "choose") and "pairs" not in task.options:
        task.options["pairs"] = False  # so that a pair is not dropped without a word
    return [guess for _, guess in predictions(model, task, examples, max_length)]


def predict_file(
    model: Model | PathLike,
    file: PathLike,
    output: PathLike,
    *,
    columns: Columns | None = None,
    encoding: str | None = None,
    overwrite: bool = False,
    max_length: int | None = None,
    no_answer_threshold: float | None = None,
) -> None:
    """Write a file's own columns and the predictions to a .csv, .tsv or .xlsx, row by row."""
    output, columns = Path(output).expanduser(), with_encoding(columns, encoding)
    require_new(output, overwrite)
    results = file_predictions(as_model(model), file, columns, max_length, no_answer_threshold)
    write_table(output, (table_row(*result) for result in results))


def evaluate(
    model: Model | PathLike,
    data: Data,
    *,
    split: str | None = None,
    columns: Columns | None = None,
    encoding: str | None = None,
    max_length: int | None = None,
    no_answer_threshold: float | None = None,
) -> dict[str, Any]:
    """Score a model on labelled data. A named set's default split is "dev".

    A model that is only pretrained takes pairs of a grammatical and an ungrammatical sentence:
    "blimp", a file of them, or a list of (good, bad). Any model is scored as a retriever on
    "cranfield", or on a folder in BEIR's layout.
    """
    model, columns = as_model(model), with_encoding(columns, encoding)
    if collection := collection_in(data, model, split, columns):
        return retrieval_scores(model, collection, max_length)
    is_pretrained = model.purpose.task in (None, "pretrain")
    if is_pretrained or (data == "blimp" and is_named(data, "grammar")):
        if not is_pretrained:
            raise MinibertError("blimp tests a model before fine-tuning; give the pretrained one.")
        if split or no_answer_threshold is not None:
            raise MinibertError("--split and --no-answer-threshold are for a fine-tuned model.")
        longest = sequence_length(Settings(max_length=max_length), model.config.positions, 512)
        return grammar_scores(model, minimal_pairs(data, columns), longest)
    task = _task_of(model, no_answer_threshold)
    path = Path(data).expanduser() if isinstance(data, str | os.PathLike) else None
    if split and path and path.exists() and not is_named(data, task.name):
        raise MinibertError(
            f"--split is for named data sets, and {data} is your own; leave it out."
        )
    examples = task.check(labelled_examples(task.name, data, split or "dev", columns))
    guesses = [guess for _, guess in predictions(model, task, examples, max_length, len(examples))]
    return task.score(examples, guesses) | {"examples": len(examples)}


def _task_of(model: Model, no_answer_threshold: float | None = None) -> Task:
    task = Task.of(model)
    if no_answer_threshold is not None:
        if task.name != "qa":
            raise MinibertError(f"--no-answer-threshold is for qa, and this is {task.name}.")
        task.options[THRESHOLD] = no_answer_threshold
    return task


def scores_of(model: Model, task: Task, examples: Sequence[Example]) -> dict[str, Any]:
    """The model's own scores, without those of a baseline that takes time."""
    if isinstance(task, Retrieve):
        return retrieval_scores(model, collection_of(examples), baseline=False)
    guesses = [guess for _, guess in predictions(model, task, examples, total=len(examples))]
    return task.score(examples, guesses)


def predictions(
    model: Model,
    task: Task,
    examples: Iterable[Example],
    max_length: int | None = None,
    total: int | None = None,
) -> Iterator[tuple[Example, Prediction]]:
    """With `total`, the examples are a set to be scored, and only what scores need is given."""
    default = task.max_length if task.name == "qa" else model.config.positions
    cuts = CutCounter(length_limit(model, max_length, default))
    examples = _as_in_training(examples, task.options.get("pairs"))
    prepared = (
        (example, task.prepare(example, model.tokenizer, cuts.max_length))
        for example in progress(examples, total=total, desc="Predicting", unit=" examples")
    )
    for group in batches(prepared, lambda entry: lengths_in(*entry[1])):
        windows = batches((item for _, items in group for item in items), lengths_in)
        logits = (finite(rows) for batch in windows for rows in infer(task, model, batch))
        for example, items in group:
            cuts.count(items)
            prediction = task.decode(example, items, [next(logits) for _ in items])
            if total and isinstance(task, BuiltInTask):  # a number for each text and each class
                prediction.pop("probabilities", None)
            yield example, prediction
    cuts.report("inputs")


def _as_in_training(examples: Iterable[Example], pairs: bool | None) -> Iterator[Example]:
    warned = False
    for example in examples:
        if pairs is not None and pairs != (example.pair is not None):
            if not warned:
                problem = (
                    "pairs, and this has no --pair" if pairs else "single texts: ignoring pairs"
                )
                log.warning(f"{example.where}: the model learned from {problem}.")
            warned, example = True, replace(example, pair=None)
        yield example


def file_predictions(
    model: Model,
    file: PathLike,
    columns: Columns | None,
    max_length: int | None,
    no_answer_threshold: float | None,
) -> Iterator[tuple[Example, Prediction]]:
    task = _task_of(model, no_answer_threshold)
    examples = read_data(task.name, file, "dev", columns=columns, labelled=False)
    return predictions(model, task, as_examples(examples), max_length)


def table_row(example: Example, prediction: Prediction) -> dict[str, Any]:
    """The user's columns, then ours, under names that hide none of theirs."""
    row = dict(example.row)
    for key, value in prediction.items():
        cells = {f"predicted_{key}": value}
        if key == "probabilities" and isinstance(value, Mapping):
            cells = {f"probability_{label}": round(p, 6) for label, p in value.items()}
        for name, cell in cells.items():
            while name in row:
                name += "_new"
            row[name] = cell
    return row
