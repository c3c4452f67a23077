"""The flags that several commands share."""

import functools
import inspect
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option
from typer.core import TyperCommand

from minibert.backends import BACKENDS, use
from minibert.checkpoints.formats import aliases
from minibert.data.columns import Columns
from minibert.messages import MinibertError, log
from minibert.training.ranks import together
from minibert.training.settings import Settings

_MODEL = f"A folder, a name on the Hugging Face hub, or one of pocket, {', '.join(aliases())}."
_COLUMN = "by name, or by number from 1."

Json = Annotated[bool, Option("--json", help="Print one JSON document.")]
Backend = Annotated[str, Option(help=f"One of auto, {', '.join(BACKENDS)}.")]
Precision = Annotated[
    str, Option(help="float32 or mixed; on a CPU, int8 for inference; on a GPU, float16 or tf32.")
]
ModelName = Annotated[str, Option(help=_MODEL)]
Texts = Annotated[list[str] | None, Argument(metavar="[TEXT]...", show_default=False)]
File = Annotated[Path | None, Option(help="Read the texts from a file instead.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the output if it exists.")]
MaxLength = Annotated[int | None, Option(help="The most tokens in a sequence.")]
Threshold = Annotated[
    float | None, Option(help="For qa: by how much a span must beat 'no answer' to be given.")
]
TextColumn = Annotated[str | None, Option(help=f"The text, question or prompt: {_COLUMN}")]
PairColumn = Annotated[str | None, Option(help=f"The second text, or the passage: {_COLUMN}")]
LabelColumn = Annotated[
    str | None,
    Option(help=f"The label, score, tags or answer: {_COLUMN} For several labels: a,b,c."),
]
ChoicesColumn = Annotated[
    str | None,
    Option(help="For choose and retrieve: the choices or the negatives, with commas between."),
]
Sheet = Annotated[str | None, Option(help=f"The sheet of a workbook: {_COLUMN}")]
Encoding = Annotated[
    str | None, Option(help="Of your text files, such as cp1252.  [default: detected]")
]

Output = Annotated[Path, Option(help="The folder for the model, its metrics and its plots.")]
Train = Annotated[str, Option(help="A file, or the name of a data set such as sample.")]
Dev = Annotated[str | None, Option(help="The same.  [default: a tenth of --train]")]
Epochs = Annotated[float | None, Option(help="Passes over the data.  [default: 3]")]
Steps = Annotated[int | None, Option(help="Optimiser steps, instead of --epochs.")]
Tokens = Annotated[int | None, Option(help="Tokens to read, instead of --epochs.")]
Minutes = Annotated[float | None, Option(help="Time to train for, instead of --epochs.")]
BatchSize = Annotated[int | None, Option(help="Examples in an optimiser step.  [default: 32]")]
Optimizer = Annotated[str | None, Option(help="adamw or muon.  [default: adamw]")]
Accumulate = Annotated[int, Option(help="Take each step in this many parts, to save memory.")]
Rate = Annotated[float | None, Option(help="Peak learning rate.  [default: suits the model]")]
Warmup = Annotated[
    float | None, Option(help="The fraction of the steps in which the rate rises.  [default: 0.1]")
]
WeightDecay = Annotated[
    float | None, Option(help="For all but biases and layer norms.  [default: 0.01]")
]
Beta2 = Annotated[
    float | None, Option(help="How slowly Adam forgets a gradient's size.  [default: 0.999]")
]
LayerDecay = Annotated[
    float, Option(help="Each layer's rate, as a fraction of the one above's; ULMFiT: 0.38.")
]
GradualUnfreezing = Annotated[
    bool, Option("--gradual-unfreezing", help="Train the head first, then add a layer at a time.")
]
TensorParallel = Annotated[
    int, Option(help="Under mpiexec: split each layer's matrices over this many ranks.")
]
Dropout = Annotated[float | None, Option(help="At every site.  [default: the model's own]")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, help="Decides all that is random.")]
SaveEvery = Annotated[int | None, Option(help="Steps between checkpoints.")]
Resume = Annotated[bool, Option("--resume", help="Go on from the output folder's checkpoint.")]
EvalEvery = Annotated[int | None, Option(help="Steps between held-out scores and guesses.")]
KeepBest = Annotated[
    bool, Option("--keep-best", help="Save the weights with the best held-out score, not the last.")
]


class Command(TyperCommand):
    """Of `--train a --train b`, only the last counts. This says so."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(args=list(args))
        for option, times in Counter(given).items():
            if times > 1 and not option.multiple:
                log.warning(f"{option.opts[0]} was given {times} times; only the last counts.")
        return super().parse_args(ctx, args)


def _training_flags(
    epochs: Epochs = None,
    steps: Steps = None,
    tokens: Tokens = None,
    minutes: Minutes = None,
    batch_size: BatchSize = None,
    accumulate: Accumulate = Settings.accumulate,
    optimizer: Optimizer = None,
    lr: Rate = None,
    warmup: Warmup = None,
    weight_decay: WeightDecay = None,
    beta2: Beta2 = None,
    layer_decay: LayerDecay = Settings.layer_decay,
    gradual_unfreezing: GradualUnfreezing = False,
    dropout: Dropout = None,
    max_length: MaxLength = None,
    seed: Seed = Settings.seed,
    save_every: SaveEvery = None,
    resume: Resume = False,
    eval_every: EvalEvery = None,
    keep_best: KeepBest = False,
    tensor_parallel: TensorParallel = Settings.tensor_parallel,
    backend: Backend = "auto",
    precision: Precision = "float32",
) -> None:
    """Only the signature matters."""


def with_training_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command those flags in the place of its `settings`, and run it on their backend."""

    @functools.wraps(command)
    @together()
    def run(**flags: Any) -> None:
        values = {field.name: flags.pop(field.name) for field in fields(Settings)}
        settings = Settings(**{name: x for name, x in values.items() if x is not None})
        with running_on(flags.pop("backend"), flags.pop("precision")):
            command(settings, **flags)

    _, *own = inspect.signature(command).parameters.values()
    every = [*own, *inspect.signature(_training_flags).parameters.values()]
    run.__signature__ = inspect.Signature(every)  # type: ignore[attr-defined]
    run.__annotations__ = {flag.name: flag.annotation for flag in every}
    return run


@contextmanager
def running_on(backend: str, precision: str) -> Iterator[str]:
    with use(backend, precision=precision) as name:
        log.info(f"Backend: {name}" + f", {precision} precision" * (precision != "float32"))
        yield name


def columns_of(
    text: str | None,
    pair: str | None,
    label: str | None = None,
    choices: str | None = None,
    sheet: str | None = None,
) -> Columns:
    columns = {
        "text": text,
        "pair": pair,
        "label": label,
        "choices": choices and choices.split(","),
        "sheet": sheet,
    }
    return {role: name for role, name in columns.items() if name}


def require_one_source(texts: list[str] | None, file: Path | None, about_file: Columns) -> None:
    if bool(texts) == (file is not None):
        raise MinibertError("Give either some TEXT or --file.")
    for key in about_file if texts else ():
        name = key if key in ("sheet", "encoding") else f"{key}-column"
        log.warning(f"Ignoring --{name}, which goes with --file.")


def parse_layers(text: str, depth: int) -> list[int]:
    if text == "all":
        return list(range(depth + 1))
    layers: list[int] = []
    for part in text.replace(",", " ").split():
        match = re.fullmatch(r"([-+]?\d{1,9})(?:-(\d{1,9}))?", part)
        if not match or (match[2] and not 0 <= int(match[1]) <= int(match[2])):
            raise MinibertError(f"--layers takes -1, or -1,-2, or 9-12, or all; not {text!r}.")
        first, last = int(match[1]), int(match[2] or match[1])
        if last > depth:
            raise MinibertError(f"--layers has {part}, but this model's go from 0 to {depth}.")
        layers += range(first, last + 1)
    return layers
