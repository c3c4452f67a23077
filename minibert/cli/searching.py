"""The command that searches a file."""

from pathlib import Path
from typing import Annotated

from typer import Option

import minibert
from minibert.cli import options as flag
from minibert.cli import output as out
from minibert.workflows.index import Index


def search(
    query: str,
    file: Annotated[Path, Option(help="The passages: a table, a text a line, or a folder.")],
    model: flag.ModelName = "sentence-transformers/all-MiniLM-L6-v2",
    rerank: Annotated[str | None, Option(help="A cross-encoder, to reorder the best 100.")] = None,
    top_k: Annotated[int, Option(help="How many passages.")] = 10,
    index: Annotated[Path | None, Option(help="A folder to keep the vectors in.")] = None,
    max_length: flag.MaxLength = None,
    text_column: flag.TextColumn = None,
    sheet: flag.Sheet = None,
    encoding: flag.Encoding = None,
    backend: flag.Backend = "auto",
    precision: flag.Precision = "float32",
    json: flag.Json = False,
) -> None:
    """Find the passages that are nearest in meaning to a query."""
    is_plain = backend == "auto" and precision == "float32" and not rerank
    if is_plain and index and Index(index.expanduser()).is_made():
        backend = "numpy"  # loading the kernels would take longer than the query does
    with flag.running_on(backend, precision):
        hits = minibert.search(
            model,
            query,
            file,
            top_k=top_k,
            rerank=rerank,
            index=index,
            columns=flag.columns_of(text_column, None, sheet=sheet),
            encoding=encoding,
            max_length=max_length,
        )
    if json:
        out.print_json(hits)
        return
    out.say(f"{'score':>8} {'row':>8}  text")
    for hit in hits:
        out.say(f"{hit['score']:8.4f} {hit['row']:8} ", hit["text"])
