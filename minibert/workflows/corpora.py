"""From what the user gave as a corpus to its sentences, and holding some of them out."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from minibert.arrays import Array
from minibert.data.columns import Columns
from minibert.data.datasets import catalogue, find_data, parts_of_set
from minibert.data.documents import sentences, text_files
from minibert.data.files import PathLike
from minibert.data.names import named_columns
from minibert.data.published_text import FORMATS
from minibert.data.text_files import TextFile
from minibert.messages import MinibertError
from minibert.randomness import generator
from minibert.text.sentences import split_sentences
from minibert.workflows.examples import read_data


def reader(
    corpus: PathLike | Sequence[PathLike],
    task: str | None,
    columns: Columns | None,
    output: Path | None,
) -> Callable[[], Iterator[tuple[int, str]]]:
    """A function that reads the sentences, each with its document's number."""
    if task is None:
        if named_columns(columns or {}):
            raise MinibertError("Columns belong to a task's data; add --task, such as classify.")
        return partial(sentences, corpus_files(corpus, output, columns))
    names = [corpus] if isinstance(corpus, str | os.PathLike) else corpus

    def read() -> Iterator[tuple[int, str]]:
        examples = (e for n in names for e in read_data(task, n, columns=columns, labelled=False))
        for document, example in enumerate(examples):
            for text in " ".join(example.words) or example.text, example.pair or "":
                yield from ((document, sentence) for sentence in split_sentences(text))

    return read


def corpus_files(
    corpus: PathLike | Sequence[PathLike],
    output: Path | None = None,
    columns: Columns | None = None,
) -> list[TextFile]:
    names = [corpus] if isinstance(corpus, str | os.PathLike) else corpus
    files: list[TextFile] = []
    for name in names:
        if parts := parts_of_set(name, "pretrain"):
            kind = FORMATS[catalogue()[str(name)]["format"]]
            files += [kind(part, {"encoding": "utf-8"}) for part in parts]
        else:
            source = find_data(name, "pretrain", "train", columns)
            files += text_files([source.path], output, source.columns)
    return files


def held_out_passages(documents: Array, next_sentence: bool) -> tuple[Array, Array]:
    """A twentieth of the documents; or, if there are few, the end of the longest."""
    sizes = np.bincount(documents)
    if len(sizes) >= 20:
        chosen = generator(0, "hold out").permutation(len(sizes))[: len(sizes) // 20]
        is_held = np.isin(documents, chosen)
    else:
        end, count = np.cumsum(sizes)[sizes.argmax()], min(len(documents) // 20, sizes.max() // 2)
        is_held = np.isin(np.arange(len(documents)), np.arange(end - max(count, 1), end))
    kept, held = np.flatnonzero(~is_held), np.flatnonzero(is_held)
    if next_sentence and len(np.unique(documents[kept])) < 2:
        raise MinibertError(
            "Next-sentence prediction draws its wrong sentences from other documents, and this "
            "corpus has only one document to train on; put blank lines between documents, or add "
            "--no-next-sentence."
        )
    if not len(kept):
        raise MinibertError("The corpus is too short to hold anything out; add more text.")
    return kept, held
