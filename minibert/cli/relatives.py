"""Commands for what BERT's relatives added: writing, distilling, and several tasks at once."""

import re
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import minibert
from minibert.cli import options as flag
from minibert.cli import output as out
from minibert.messages import MinibertError
from minibert.model.config import SIZES
from minibert.training.settings import Settings

_Columns = Annotated[list[str] | None, Option(help='Once for each task; "" finds it by itself.')]


def generate(
    text: str,
    model: flag.ModelName = "gpt2",
    tokens: Annotated[int, Option(help="The most tokens to add.")] = 20,
    backend: flag.Backend = "auto",
    precision: flag.Precision = "float32",
    json: flag.Json = False,
) -> None:
    """Go on with a text, or with a T5 answer it, a likeliest token at a time."""
    with flag.running_on(backend, precision):
        written = minibert.generate(model, text, tokens=tokens)
    if json:
        out.print_json({"text": written})
        return
    for line in written.split("\n"):
        out.say(line)


@flag.with_training_flags
def distill(
    settings: Settings,
    teacher: Annotated[str, Option(help="A fine-tuned model: a folder, or a name on the hub.")],
    train: flag.Train,
    output: flag.Output,
    dev: flag.Dev = None,
    model: Annotated[
        str | None, Option(help="The student.  [default: every second layer of the teacher]")
    ] = None,
    size: Annotated[str | None, Option(help=f"Or a new one: {', '.join(SIZES)}.")] = None,
    temperature: Annotated[float, Option(help="Softens both models' probabilities.")] = 2.0,
    label_weight: Annotated[float, Option(help="Of the loss on the labels.")] = 1.0,
    soft_weight: Annotated[float, Option(help="Of that on the teacher's probabilities.")] = 1.0,
    hidden_weight: Annotated[float, Option(help="Of that on its hidden states.")] = 1.0,
    attention_weight: Annotated[float, Option(help="Of that on its attention.")] = 1.0,
    text_column: flag.TextColumn = None,
    pair_column: flag.PairColumn = None,
    label_column: flag.LabelColumn = None,
    choices_column: flag.ChoicesColumn = None,
    sheet: flag.Sheet = None,
    encoding: flag.Encoding = None,
    json: flag.Json = False,
) -> None:
    """Teach a small model the task of a fine-tuned one."""
    result = minibert.distill(
        teacher,
        train,
        model=model,
        size=size,
        dev=dev,
        output=output,
        columns=flag.columns_of(text_column, pair_column, label_column, choices_column, sheet),
        encoding=encoding,
        temperature=temperature,
        label_weight=label_weight,
        soft_weight=soft_weight,
        hidden_weight=hidden_weight,
        attention_weight=attention_weight,
        settings=settings,
    )
    out.print_metrics(result.metrics, json)


@flag.with_training_flags
def multitask(
    settings: Settings,
    tasks: Annotated[list[str], Argument(help="Such as: classify regress tag.")],
    train: Annotated[list[str], Option(help="A file or a data set: once for each task, in order.")],
    output: flag.Output,
    dev: Annotated[
        list[str] | None, Option(help="The same.  [default: a tenth of each --train]")
    ] = None,
    model: flag.ModelName = "tiny",
    text_column: _Columns = None,
    pair_column: _Columns = None,
    label_column: _Columns = None,
    choices_column: _Columns = None,
    sheet: _Columns = None,
    encoding: flag.Encoding = None,
    json: flag.Json = False,
) -> None:
    """Train one encoder for several tasks at once. Each gets a model, in a folder of its own."""
    if len(train) != len(tasks) or (dev and len(dev) != len(tasks)):
        raise MinibertError(
            "Give --train once for each task, in the same order, and --dev likewise or not at all."
        )
    placed = [text_column, pair_column, label_column, choices_column, sheet]
    if any(names and len(names) != len(tasks) for names in placed):
        raise MinibertError(
            'Give a column flag, or --sheet, once for each task, and "" where none is needed.'
        )
    data = []
    for index, task in enumerate(tasks):
        columns = flag.columns_of(*(names[index] if names else None for names in placed))
        read = partial(minibert.read_data, task, columns=columns, encoding=encoding)
        data.append((task, read(train[index]), read(dev[index], "dev") if dev else None))
    results = minibert.multitask(
        dict(zip(_folder_names(tasks, train), data)),
        model=model,
        output=output,
        settings=settings,
    )
    if json:
        out.print_json({name: result.metrics for name, result in results.items()})
        return
    for name, result in results.items():
        out.say()
        out.say(output / name)
        out.print_metrics(result.metrics, as_json=False)


def _folder_names(tasks: list[str], train: list[str]) -> list[str]:
    """After the data, if that tells them apart; else after the tasks; else numbered too."""
    stems = [re.sub(r"\W+", "-", Path(data).stem).strip("-") for data in train]
    for names in stems, tasks:
        if len({name.casefold() for name in names} - {"", "checkpoint"}) == len(names):
            return names
    return [f"{task}-{number}" for number, task in enumerate(tasks, 1)]
