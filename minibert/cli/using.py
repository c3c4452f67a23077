"""Commands that use a model as it is."""

import csv
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import minibert
from minibert.checkpoints.folders import as_model
from minibert.cli import options as flag
from minibert.cli import output as out
from minibert.data.columns import Roles
from minibert.data.examples import Example
from minibert.data.names import with_encoding
from minibert.data.spreadsheet import defused, lines_of
from minibert.data.text_files import TextFile
from minibert.data.texts import read_examples
from minibert.messages import MinibertError, log, printable
from minibert.workflows.inference import file_predictions, table_row
from minibert.workflows.tasks.describing import describe_prediction


def tokenize(
    texts: flag.Texts = None,
    file: flag.File = None,
    model: flag.ModelName = "tiny",
    encoding: flag.Encoding = None,
    json: flag.Json = False,
) -> None:
    """Cut texts into a model's tokens. --model may also be a vocabulary file."""
    flag.require_one_source(texts, file, columns := with_encoding(None, encoding))
    tokenizer = minibert.load_tokenizer(model)
    lines = (line for _, line in TextFile(file, columns)) if file else texts or []
    encodings = map(tokenizer.encode, lines)
    if json:
        out.print_json_list(
            {"tokens": e.tokens, "ids": e.ids, "offsets": e.offsets} for e in encodings
        )
        return
    for one in encodings:
        out.say(*one.tokens)
        out.say(*one.ids)


def fill_mask(
    text: str,
    model: flag.ModelName = "tiny",
    top_k: Annotated[int, Option(help="How many guesses for each mask.")] = 5,
    backend: flag.Backend = "auto",
    precision: flag.Precision = "float32",
    json: flag.Json = False,
) -> None:
    """Guess what each [MASK] in a text hides."""
    with flag.running_on(backend, precision):
        masks = minibert.fill_mask(model, text, top_k=top_k)
    if json:
        out.print_json(masks)
        return
    for number, guesses in enumerate(masks, 1):
        out.say(f"[MASK] {number}")
        for guess in guesses:
            out.say(f"  {guess['probability']:6.1%} ", guess["token"])


def embed(
    output: Annotated[Path, Option(help="The .npy file to write.")],
    texts: flag.Texts = None,
    file: flag.File = None,
    model: flag.ModelName = "tiny",
    layers: Annotated[
        str, Option(help="Such as -1,-2 or 9-12 or all; 0 is the embeddings.")
    ] = "-1",
    combine: Annotated[str, Option(help="concat or sum, for several layers.")] = "concat",
    pooling: Annotated[
        str | None, Option(help="mean, cls, max, ..., or none for each token.")
    ] = None,
    normalize: Annotated[bool | None, Option(help="Scale each vector to length 1.")] = None,
    max_length: flag.MaxLength = None,
    text_column: flag.TextColumn = None,
    sheet: flag.Sheet = None,
    encoding: flag.Encoding = None,
    overwrite: flag.Overwrite = False,
    backend: flag.Backend = "auto",
    precision: flag.Precision = "float32",
    json: flag.Json = False,
) -> None:
    """Turn texts into vectors."""
    columns = with_encoding(flag.columns_of(text_column, None, sheet=sheet), encoding)
    flag.require_one_source(texts, file, columns)
    with flag.running_on(backend, precision):
        loaded = as_model(model)
        vectors = minibert.embed(
            loaded,
            read_examples(file, columns, Roles(["text"])) if file else texts or [],
            layers=flag.parse_layers(layers, loaded.config.layers),
            combine=combine,
            pooling=pooling,
            normalize=normalize,
            max_length=max_length,
            output=output,
            overwrite=overwrite,
        )
    out.print_metrics({"shape": list(vectors.shape)}, json)


def evaluate(
    model: flag.ModelName,
    data: Annotated[str, Option(help="A file, or the name of a data set.")],
    split: Annotated[str | None, Option(help="Of a named data set.  [default: dev]")] = None,
    max_length: flag.MaxLength = None,
    no_answer_threshold: flag.Threshold = None,
    text_column: flag.TextColumn = None,
    pair_column: flag.PairColumn = None,
    label_column: flag.LabelColumn = None,
    choices_column: flag.ChoicesColumn = None,
    sheet: flag.Sheet = None,
    encoding: flag.Encoding = None,
    backend: flag.Backend = "auto",
    precision: flag.Precision = "float32",
    json: flag.Json = False,
) -> None:
    """Score a fine-tuned model on labelled data, or another on --data blimp or cranfield."""
    with flag.running_on(backend, precision):
        metrics = minibert.evaluate(
            model,
            data,
            split=split,
            columns=flag.columns_of(text_column, pair_column, label_column, choices_column, sheet),
            encoding=encoding,
            max_length=max_length,
            no_answer_threshold=no_answer_threshold,
        )
    out.print_metrics(metrics, json)


def predict(
    model: flag.ModelName,
    texts: flag.Texts = None,
    pair: Annotated[
        str | None, Option("--pair", "--context", help="The second text, or the passage.")
    ] = None,
    choice: Annotated[list[str] | None, Option(help="For choose: once for each choice.")] = None,
    file: flag.File = None,
    output: Annotated[Path | None, Option(help="With --file: a .csv, .tsv or .xlsx.")] = None,
    overwrite: flag.Overwrite = False,
    max_length: flag.MaxLength = None,
    no_answer_threshold: flag.Threshold = None,
    text_column: flag.TextColumn = None,
    pair_column: flag.PairColumn = None,
    choices_column: flag.ChoicesColumn = None,
    sheet: flag.Sheet = None,
    encoding: flag.Encoding = None,
    backend: flag.Backend = "auto",
    precision: flag.Precision = "float32",
    json: flag.Json = False,
) -> None:
    """Run a fine-tuned model on texts, or on each row of a file."""
    columns = flag.columns_of(text_column, pair_column, None, choices_column, sheet)
    flag.require_one_source(texts, file, columns := with_encoding(columns, encoding))
    if (pair or choice) if file else output:
        raise MinibertError("--pair and --choice go with TEXT, and --output goes with --file.")
    with flag.running_on(backend, precision):
        if file is None:
            guesses = minibert.predict(
                model,
                [Example(text, pair, choices=choice or ()) for text in texts or []],
                max_length=max_length,
                no_answer_threshold=no_answer_threshold,
            )
            if json:
                out.print_json(guesses)
            for guess in [] if json else guesses:
                out.say(describe_prediction(guess))
        elif output:
            minibert.predict_file(
                model,
                file,
                output,
                columns=columns,
                overwrite=overwrite,
                max_length=max_length,
                no_answer_threshold=no_answer_threshold,
            )
            out.print_metrics({"output": str(output)}, json)
        else:
            loaded = as_model(model)
            results = file_predictions(loaded, file, columns, max_length, no_answer_threshold)
            if json:
                out.print_json_list(guess for _, guess in results)
                return
            lines = lines_of(table_row(*result) for result in results)
            writer = csv.writer(sys.stdout, lineterminator="\n")
            writer.writerows([defused(printable(cell)) for cell in line] for line in lines)


def download(
    names: Annotated[
        list[str] | None, Argument(help="Data sets and models.  [default: all]")
    ] = None,
    output: Annotated[Path | None, Option(help="The folder.  [default: MINIBERT_DATA]")] = None,
    json: flag.Json = False,
) -> None:
    """Fill one folder with the data sets and models of a course, to work offline."""
    folder = minibert.download(*names or [], output=output)
    log.info("To work offline, set MINIBERT_OFFLINE=1, and MINIBERT_DATA to this folder.")
    out.print_metrics({"folder": str(folder)}, json)
