"""The command line. Each command is a thin call of a public function."""

import atexit
import contextlib
import gc
import io
import os
import runpy
import sys
from pathlib import Path
from typing import Annotated

import typer

from minibert import __version__
from minibert.cli import assignment, checking, looking, relatives, searching, training, using
from minibert.cli.options import Command
from minibert.data.text_files import require_file
from minibert.messages import MinibertError, explained

app = typer.Typer(
    help="The BERT to learn from. Start with: minibert demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    checking.demo,
    checking.gradcheck,
    using.tokenize,
    using.fill_mask,
    using.embed,
    searching.search,
    looking.attention,
    looking.explain,
    training.vocab,
    training.pretrain,
    training.finetune,
    using.evaluate,
    using.predict,
    relatives.generate,
    relatives.distill,
    relatives.multitask,
    using.download,
    checking.info,
):
    app.command(cls=Command)(command)
kernels = typer.Typer(help="Check and time the fast kernels.", no_args_is_help=True)
kernels.command(cls=Command)(checking.check)
kernels.command(cls=Command)(checking.bench)
app.add_typer(kernels, name="kernels")
app.add_typer(assignment.app, name="assignment")


def print_version(asked: bool) -> None:
    if asked:
        print(f"minibert {__version__}")
        raise typer.Exit


@app.callback()
def run_imports(
    files: Annotated[
        list[Path] | None,
        typer.Option("--import", help="Run this Python file first, for its architecture or task."),
    ] = None,
    version: Annotated[
        bool,
        typer.Option("--version", callback=print_version, is_eager=True, help="Print the version."),
    ] = False,
) -> None:
    for file in files or ():
        require_file(file := file.expanduser())
        sys.path.insert(0, str(file.absolute().parent))  # as `python FILE` would
        with contextlib.redirect_stdout(sys.stderr):  # which --json keeps to itself
            runpy.run_path(str(file), run_name=file.stem)


def main(args: list[str] | None = None) -> None:
    for stream in sys.stdout, sys.stderr:  # on Windows, a pipe is not UTF-8 unless told
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    atexit.register(gc.freeze)  # a last collection of all of Numba's objects would only delay us
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    try:
        app(args, prog_name="minibert")
    except (MinibertError, MemoryError, OSError) as error:
        print(f"Error: {explained(error)}", file=sys.stderr)
        sys.exit(2)
