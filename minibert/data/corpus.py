"""A pretraining corpus, tokenized once and kept on disk, so that memory does not grow with it."""

import hashlib
import tempfile
from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

import numpy as np

from minibert.arrays import Array
from minibert.messages import MinibertError, log, progress
from minibert.text.tokenizer import Tokenizer


def tokenized(
    sentences: Iterable[tuple[int, str]], tokenizer: Tokenizer
) -> Iterator[tuple[int, list[int]]]:
    for document, sentence in progress(sentences, desc="Tokenizing", unit=" sentences"):
        yield document, _ids_of(sentence, tokenizer)


def _ids_of(sentence: str, tokenizer: Tokenizer) -> list[int]:
    # WordPiece ignores the space. To byte-level BPE it is part of the first word.
    return [piece.id for piece in tokenizer.pieces(f" {sentence}")]


class Corpus:
    """Documents cut into passages: runs of whole sentences with at most `room` tokens.

    A sentence comes with its document's number, as text or as token ids. Only an index is in
    memory, a few numbers for each passage. Use it in a `with` block.
    """

    def __init__(
        self, sentences: Iterable[tuple[int, str | Sequence[int]]], tokenizer: Tokenizer, room: int
    ) -> None:
        # A token is an int32: twice its id, plus one if it starts a sentence.
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self.room = room
        self._bounds, documents = array("q", [0]), array("q")
        digest = hashlib.sha256()
        tokens, current, split, unknown = 0, None, 0, 0

        def end_passage() -> None:
            if current is not None and tokens > self._bounds[-1]:
                self._bounds.append(tokens)
                documents.append(current)

        for document, sentence in sentences:
            ids = _ids_of(sentence, tokenizer) if isinstance(sentence, str) else sentence
            unknown += ids.count(tokenizer.unknown_id)
            split += len(ids) > room
            for start in range(0, len(ids), room):
                part = array("i", [2 * index for index in ids[start : start + room]])
                part[0] += 1
                if document != current or tokens + len(part) - self._bounds[-1] > room:
                    end_passage()
                self._file.write(part)
                digest.update(part)
                tokens, current = tokens + len(part), document
        end_passage()
        if tokens == unknown:
            self._file.close()
            raise MinibertError("The corpus holds no text that the vocabulary can spell.")
        # Each passage's document, numbered from 0 without gaps.
        self.documents: Array = np.unique(documents, return_inverse=True)[1]
        digest.update(self.documents.tobytes())
        self.fingerprint = digest.hexdigest()
        self.summary = f"The corpus has {tokens:,} tokens in {self.documents[-1] + 1:,} documents."
        if split:
            self.summary += (
                f" {split:,} sentences pass --max-length, and go on in the next example."
            )
        if unknown > 0.05 * tokens:
            log.warning(f"{unknown / tokens:.0%} of the tokens are [UNK]: is the vocabulary right?")

    def __len__(self) -> int:
        return len(self.documents)

    def passage(self, index: int) -> tuple[Array, Array]:
        """A passage's token ids, and the places at which its sentences start."""
        start, stop = self._bounds[index], self._bounds[index + 1]
        self._file.seek(4 * start)
        codes = np.frombuffer(self._file.read(4 * (stop - start)), np.int32)
        return codes // 2, np.flatnonzero(codes % 2)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()
