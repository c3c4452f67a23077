"""A folder with the vectors of some passages, and their texts, for `search`.

    index.json    the format, and hashes of the model and the passages that it was made from
    vectors.npy   (n, width), each of length 1
    texts.txt     the passages end to end, in UTF-8
    ends.npy      (n,) the byte at which each of them ends

Nothing here holds more than a block of them in memory.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from minibert.architectures.model import Model
from minibert.arrays import Array
from minibert.backends import to_host
from minibert.checkpoints.small_files import read_object
from minibert.data.examples import Example
from minibert.data.files import atomic, write_json
from minibert.data.locking import require_no_writer, sole_writer
from minibert.data.npy import row_writer
from minibert.messages import MinibertError, progress
from minibert.text.internals import stored_form
from minibert.workflows.embed import embed

FORMAT = 1
_BLOCK = 2**22  # numbers of the vectors at a time


class Index:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._note, self._vectors = folder / "index.json", folder / "vectors.npy"
        self._texts, self._ends = folder / "texts.txt", folder / "ends.npy"

    def is_made(self) -> bool:
        """A folder with anything else in it is refused. One whose making broke off is not."""
        if self.folder.exists() and not self.folder.is_dir():
            raise MinibertError(f"{self.folder} is a file; --index must be a folder.")
        note = read_object(self._note)
        if "minibert_index" not in note and any(self.folder.glob("[!.]*")):
            raise MinibertError(f"{self.folder} holds other files; give --index a new folder.")
        if note.get("minibert_index", FORMAT) != FORMAT:
            raise MinibertError(f"{self.folder} was made by a newer minibert; upgrade to use it.")
        return "sizes" in note

    def require(self, origin: dict[str, str]) -> None:
        require_no_writer(self.folder)
        note, remedy = read_object(self._note), "delete that folder, or give --index a new one"
        if changed := [name for name, x in origin.items() if note.get(name) != x]:
            raise MinibertError(
                f"The {changed[0]} has changed since {self.folder} was made; {remedy}."
            )
        if note["sizes"] != self._sizes():
            raise MinibertError(f"A file in {self.folder} is missing or cut off; {remedy}.")

    def make(
        self, model: Model, passages: Iterable[Example], origin: dict[str, str], max_length: int
    ) -> None:
        with sole_writer(self.folder):
            write_json(self._note, {"minibert_index": FORMAT})  # marks the folder as ours
            self._write_texts(progress(passages, desc="Reading", unit=" passages"))
            options: Any = {"max_length": max_length, "output": self._vectors, "overwrite": True}
            embed(model, self, normalize=True, **options)
            write_json(self._note, {"minibert_index": FORMAT, **origin, "sizes": self._sizes()})

    def nearest(self, query: Array, count: int) -> list[tuple[int, float]]:
        """The rows with the highest cosines. Of two that tie, the earlier comes first."""
        rows, scores, step = np.zeros(0, int), np.zeros(0, query.dtype), _BLOCK // len(query)
        for start in range(0, len(self), step):
            cosines = np.load(self._vectors, mmap_mode="r")[start : start + step] @ query
            better = np.flatnonzero(cosines > (scores[-1] if len(scores) == count else -np.inf))
            rows, scores = np.append(rows, start + better), np.append(scores, cosines[better])
            order = np.argsort(-scores, kind="stable")[:count]
            rows, scores = rows[order], scores[order]
        return list(zip(rows.tolist(), scores.tolist()))

    def texts(self, rows: Iterable[int]) -> Iterator[str]:
        ends = np.asarray(np.load(self._ends, mmap_mode="r"))
        with self._texts.open("rb") as file:
            for row in rows:
                start = file.seek(ends[row - 1] if row else 0)
                yield file.read(ends[row] - start).decode("utf-8", "surrogatepass")

    def __len__(self) -> int:
        return len(np.load(self._ends, mmap_mode="r"))

    def __iter__(self) -> Iterator[Example]:
        return (Example(text, where="A passage") for text in self.texts(range(len(self))))

    def _write_texts(self, passages: Iterable[Example]) -> None:
        texts = (example.text.encode("utf-8", "surrogatepass") for example in passages)
        with (
            atomic(self._texts) as scratch,
            scratch.open("wb") as file,
            row_writer(self._ends) as add,
        ):
            while some := list(islice(texts, 1024)):
                add(file.tell() + np.cumsum([len(text) for text in some]))
                file.writelines(some)
            if not file.tell():
                raise MinibertError("There is no passage to search.")

    def _sizes(self) -> list[int]:
        files = self._vectors, self._texts, self._ends
        return [file.stat().st_size if file.exists() else 0 for file in files]


def model_hash(model: Model) -> str:
    """Of all that decides a text's vector."""
    described = model.architecture.name, vars(model.config), stored_form(model.tokenizer)
    digest = hashlib.sha256(json.dumps([*described, model.purpose.options], default=str).encode())
    for parameter in model.parameters.values():
        digest.update(to_host(parameter.value).data)
    return digest.hexdigest()
