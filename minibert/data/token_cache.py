"""A large corpus's vocabulary and token ids, kept on disk for the next run.

An entry is named for the text itself and for whatever else decides its content, so a changed
corpus or tokenizer cannot meet a stale one. Its name ends with its own hash, so a damaged one is
made again. Deleting the folder loses nothing but time.
"""

import hashlib
import json
import os
import unicodedata
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from minibert.data.corpus import tokenized
from minibert.messages import log
from minibert.text.internals import stored_form, vocabulary_text
from minibert.text.subwords import SubwordTokenizer
from minibert.text.tokenizer import Tokenizer
from minibert.text.vocabulary import learn_vocabulary

FORMAT = 1  # raise it, too, when a tokenizer or the learning of a vocabulary changes its results
FOLDER = "~/.cache/minibert-corpora"  # not MINIBERT_DATA, which is often handed to a class
SMALLEST = 200_000  # characters; less is tokenized in a moment
MOST_ENTRIES = 12  # the least recently used go


class CachedText:
    """`read()` gives the sentences, each with its document's number, as often as it is called."""

    def __init__(self, read: Callable[[], Iterator[tuple[int, str]]]) -> None:
        self._read = read

    def vocabulary(self, size: int) -> Tokenizer:
        def learn() -> Tokenizer:
            return learn_vocabulary((text for _, text in self._read()), size)

        entry = self._entry("vocabulary", size, lambda: [vocabulary_text(learn()).encode()])
        return Tokenizer(entry.read_bytes().decode().split("\n")[:-1]) if entry else learn()

    def tokens(self, tokenizer: Tokenizer) -> Iterator[tuple[int, Sequence[int]]]:
        """Each sentence's document and ids. On disk they are int32s: document, count, ids."""

        def records() -> Iterator[bytes]:
            for document, ids in tokenized(self._read(), tokenizer):
                yield array("i", [document, len(ids), *ids]).tobytes()

        is_ours = type(tokenizer) in (Tokenizer, SubwordTokenizer)  # a subclass may do anything
        entry = self._entry("tokens", stored_form(tokenizer), records) if is_ours else None
        if entry is None:
            yield from tokenized(self._read(), tokenizer)
            return
        with entry.open("rb") as file:
            while head := file.read(8):
                document, count = array("i", head)
                yield document, array("i", file.read(4 * count))

    @cached_property
    def _hash(self) -> str | None:
        digest, characters = hashlib.sha256(), 0
        for document, text in self._read():
            digest.update(f"{document} {len(text)} {text}".encode(errors="surrogatepass"))
            characters += len(text)
        return digest.hexdigest() if characters >= SMALLEST else None

    def _entry(self, kind: str, how: object, make: Callable[[], Iterable[bytes]]) -> Path | None:
        """The file with what `make` gives. None if the text is short, or it cannot be written."""
        if self._hash is None:
            return None
        about = json.dumps([FORMAT, unicodedata.unidata_version, self._hash, how])
        key = f"{kind}-{hashlib.sha256(about.encode()).hexdigest()[:24]}"
        folder = Path(FOLDER).expanduser()
        for entry in folder.glob(f"{key}-*"):
            with suppress(OSError):  # another run may be clearing it away
                if entry.name == f"{key}-{_hash_of(entry)}":
                    entry.touch()
                    log.info(f"Using the {kind} that an earlier run left in {folder}.")
                    return entry
        return _store(folder, key, make)


def _store(folder: Path, key: str, make: Callable[[], Iterable[bytes]]) -> Path | None:
    draft = folder / f"draft-{key}-{os.getpid()}"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # the ids spell out the user's text
        with draft.open("wb") as file:
            file.writelines(make())
        entry = draft.replace(folder / f"{key}-{_hash_of(draft)}")
    except OSError as error:
        log.warning(f"Cannot keep the corpus in {folder} for the next run: {error.strerror}.")
        return None
    finally:
        with suppress(OSError):
            draft.unlink()
    with suppress(OSError):
        ours = (x for kind in ("vocabulary", "tokens", "draft") for x in folder.glob(f"{kind}-*"))
        for old in sorted(ours, key=lambda path: path.stat().st_mtime)[:-MOST_ENTRIES]:
            old.unlink()
    return entry


def _hash_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:24]
