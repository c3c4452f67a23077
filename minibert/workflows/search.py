"""Find the passages whose vectors lie nearest to a query's, and perhaps rerank them."""

import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

from minibert.architectures.model import Model
from minibert.checkpoints.folders import as_model
from minibert.data.columns import Columns, Roles
from minibert.data.examples import Example
from minibert.data.files import PathLike
from minibert.data.names import named_columns, with_encoding
from minibert.data.texts import read_examples
from minibert.messages import MinibertError
from minibert.workflows.embed import embed
from minibert.workflows.examples import as_examples, as_plain
from minibert.workflows.index import Index, model_hash
from minibert.workflows.inference import predict
from minibert.workflows.limits import length_limit

_RERANKED = 100  # passages, unless more are asked for
_PASSAGES = Roles(["text"], names={"text": "text passage document context paragraph abstract"})


def search(
    model: Model | PathLike,
    query: str,
    passages: PathLike | Iterable[str],
    *,
    top_k: int = 10,
    rerank: Model | PathLike | None = None,
    index: PathLike | None = None,
    columns: Columns | None = None,
    encoding: str | None = None,
    max_length: int | None = None,
) -> list[dict[str, Any]]:
    """The best of a file's or a list's passages for a query, as {"text", "score", "row"}.

    The score is a cosine, and rows count from 0. The cross-encoder `rerank` scores the best 100
    again, each together with the query. The folder `index` keeps the vectors for the next time.
    """
    if not (isinstance(query, str) and query.strip()):
        raise MinibertError("The query is empty; give one text to search for.")
    if not isinstance(top_k, Integral) or top_k < 1:
        raise MinibertError(f"--top-k must be at least 1, not {top_k!r}.")
    model, judge = as_model(model), None if rerank is None else _cross_encoder(rerank)
    longest = length_limit(model, max_length, model.config.positions)
    read, passages_hash = _source(passages, with_encoding(columns, encoding))
    with tempfile.TemporaryDirectory() as scratch:
        kept, origin = Index(Path(scratch if index is None else index).expanduser()), {}
        is_made = kept.is_made()
        if index is not None:
            origin = {"model": model_hash(model), "file": passages_hash()}
            origin["--max-length"] = str(longest)
        if is_made:
            kept.require(origin)
        else:
            kept.make(model, read(), origin, longest)
        (vector,) = embed(model, as_plain([query]), normalize=True, max_length=longest)
        rows, scores = zip(*kept.nearest(vector, max(top_k, _RERANKED) if judge else top_k))
        texts = list(kept.texts(rows))
    if judge:
        guesses = predict(judge, [Example(query, text, where="A passage") for text in texts])
        positive = judge.purpose.labels[-1:]
        scores = tuple(x["probabilities"][positive[0]] if positive else x["score"] for x in guesses)
    hits = [{"text": text, "score": x, "row": row} for text, x, row in zip(texts, scores, rows)]
    return sorted(hits, key=lambda hit: -hit["score"])[:top_k]


def _cross_encoder(name: Model | PathLike) -> Model:
    model = as_model(name)
    task, labels, options = model.purpose.task, model.purpose.labels, model.purpose.options
    gives_a_score = task == "regress" or (task == "classify" and len(labels) == 2)
    if not gives_a_score or options.get("pairs") is False:
        raise MinibertError(
            "--rerank needs a model that gives a pair of texts one score, such as "
            "cross-encoder/ms-marco-MiniLM-L6-v2."
        )
    return model


def _source(
    passages: PathLike | Iterable[str], columns: Columns
) -> tuple[Callable[[], Iterable[Example]], Callable[[], str]]:
    """Functions that read the passages, and that hash them."""
    if not isinstance(passages, str | os.PathLike):
        examples = list(as_examples(passages))
        return lambda: examples, lambda: _hash_of(examples)
    path = Path(passages).expanduser()
    read = partial(read_examples, path, columns, _PASSAGES)

    def of_the_file() -> str:  # which is far quicker than reading its rows
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256")
        how = named_columns(columns), columns.get("sheet"), columns.get("encoding")
        digest.update(json.dumps(how, default=str).encode())
        return digest.hexdigest()

    return read, of_the_file if path.is_file() else lambda: _hash_of(read())


def _hash_of(examples: Iterable[Example]) -> str:
    digest = hashlib.sha256()
    for example in examples:
        digest.update(json.dumps(example.text).encode())
    return digest.hexdigest()
