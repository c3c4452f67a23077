"""Score a model as a retriever: rank a whole collection for each query, beside BM25."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from minibert.architectures.model import Model
from minibert.arrays import Array
from minibert.checkpoints.purpose import is_retriever
from minibert.data.collections import Collection, collection_of, is_beir, read_beir, read_cranfield
from minibert.data.columns import Columns
from minibert.data.datasets import catalogue, is_named, parts_of_set
from minibert.messages import MinibertError
from minibert.text.normalizer import Normalizer
from minibert.workflows.embed import embed
from minibert.workflows.examples import Data, as_plain, labelled_examples
from minibert.workflows.tasks.retrieve import Retrieve

_METRICS = "ndcg_at_10", "recall_at_100", "mrr"


def collection_in(
    data: Data, model: Model, split: str | None, columns: Columns
) -> Collection | None:
    """Any model can be scored on a collection. Pairs are one only for a model that retrieves."""
    if isinstance(data, str | os.PathLike):
        if is_beir(path := Path(data).expanduser()):
            return read_beir(path, split, columns)
        if parts := parts_of_set(data, "retrieve"):
            if split not in (None, "test"):
                raise MinibertError(f"{data} is one collection, and has no {split} split.")
            return read_cranfield(*parts)
    is_squad = is_named(data, "qa") and catalogue().get(str(data), {}).get("task") == "qa"
    if is_retriever(model) or (is_squad and model.purpose.task in (None, "pretrain")):
        examples = labelled_examples("retrieve", data, split or "dev", columns)
        return collection_of(Retrieve().check(examples))
    return None


def retrieval_scores(
    model: Model, collection: Collection, max_length: int | None = None, baseline: bool = True
) -> dict[str, Any]:
    texts, questions = [*collection.passages.values()], [text for text, _ in collection.queries]
    passages, queries = (
        embed(model, as_plain(some), normalize=True, max_length=max_length)
        for some in (texts, questions)
    )
    rows = (row for at in range(0, len(queries), 32) for row in queries[at : at + 32] @ passages.T)
    scores = ranking_scores(rows, collection)
    if baseline:
        counted = ranking_scores(_bm25(texts, questions), collection)
        scores |= {f"bm25_{name}": score for name, score in counted.items()}
    return scores | {"queries": len(queries), "passages": len(passages)}


def ranking_scores(rows: Iterable[Array], collection: Collection) -> dict[str, Any]:
    """Means over the queries, from each one's score for every passage. Ties keep their order."""
    places, each = {key: i for i, key in enumerate(collection.passages)}, []
    for row, (_, grades) in zip(rows, collection.queries, strict=True):
        found = [(places[key], grade) for key, grade in grades.items() if key in places]
        ranks = np.array([1 + (row > row[i]).sum() + (row[:i] == row[i]).sum() for i, _ in found])
        gained = sum(
            grade / np.log2(1 + rank) for rank, (_, grade) in zip(ranks, found) if rank <= 10
        )
        best = np.sort([*grades.values()])[::-1][:10]
        ideal = (best / np.log2(2 + np.arange(len(best)))).sum()
        each.append([gained / ideal, (ranks <= 100).sum() / len(grades), max(1 / ranks, default=0)])
    return dict(zip(_METRICS, np.mean(each, axis=0).tolist()))


def _bm25(passages: Sequence[str], queries: Sequence[str]) -> Iterator[Array]:
    """With the library's defaults, on uncased words and Chinese characters, without stemming."""
    import bm25s

    logging.getLogger("bm25s").setLevel("WARNING")
    rules, index = Normalizer(), bm25s.BM25()

    def words(text: str) -> list[str]:
        return [word for word in rules.split(text) if word.isalnum()] or [text]

    index.index([words(text) for text in passages], show_progress=False)
    return (index.get_scores(words(text)) for text in queries)
