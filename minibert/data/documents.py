"""Read text files as sentences in documents, for pretraining.

A blank line, or the end of a file, ends a document. A line break ends a sentence, unless the file
is prose that was wrapped at a margin. Sentences are also found within a line.
"""

import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from minibert.data.names import Columns
from minibert.data.tables import TABLE_SUFFIXES
from minibert.data.text_files import TextFile
from minibert.data.unpacking import kind_of
from minibert.messages import MinibertError, listed, log
from minibert.text.sentences import ends_sentence, split_sentences

_TEXT_SUFFIXES = ("", ".txt", ".text", ".md", ".rst", ".raw")
_TITLE = re.compile(r"= [^=].* =")  # WikiText opens an article with one, and a section with "= ="
_LONGEST_SENTENCE = 10_000  # characters; where wrapped text has no full stop, it is cut here


def text_files(
    paths: Iterable[Path], output: Path | None = None, columns: Columns | None = None
) -> list[TextFile]:
    """The files named, and the text files in the folders named, apart from a run's own output."""
    files = []
    for path in paths:
        if kind_of(path) in TABLE_SUFFIXES and not path.is_dir():
            log.warning(f"{path} is read as plain text, with all of its columns and markup.")
        files += text_files_in(path, output) if path.is_dir() else [path]
    return [TextFile(file, columns) for file in files]


def text_files_in(folder: Path, output: Path | None = None) -> list[Path]:
    visible = visible_files(folder)
    if output and output.resolve() != folder.resolve():
        visible = [f for f in visible if not f.resolve().is_relative_to(output.resolve())]
    others = [file.name for file in visible if kind_of(file) not in _TEXT_SUFFIXES]
    if len(others) == len(visible):
        raise MinibertError(
            f"{folder} holds no text files ({', '.join(_TEXT_SUFFIXES[1:])}); name a file."
        )
    if others:
        log.warning(
            f"{folder}: leaving out {listed(others, 3)}, which are not named as text files."
        )
    return [file for file in visible if kind_of(file) in _TEXT_SUFFIXES]


def visible_files(folder: Path) -> list[Path]:
    return [
        file
        for file in sorted(folder.rglob("*"), key=Path.as_posix)
        if file.is_file() and not any(p.startswith(".") for p in file.relative_to(folder).parts)
    ]


def sentences(files: Iterable[TextFile]) -> Iterator[tuple[int, str]]:
    """Each sentence, with a number that changes when a new document starts."""
    document = 0
    for file in files:
        sample = [line.strip() for _, line in itertools.islice(file, 500) if line.strip()]
        wrapped, titled = _is_wrapped(sample), bool(sample and _TITLE.fullmatch(sample[0]))
        document += 1
        unfinished = ""
        for _, line in itertools.chain(file, [(0, "")]):
            line = line.strip()
            document += bool(titled and _TITLE.fullmatch(line))
            found = split_sentences(f"{unfinished} {line}")
            goes_on = wrapped and line and len(found[-1]) < _LONGEST_SENTENCE
            unfinished = found.pop() if goes_on else ""
            yield from ((document, sentence) for sentence in found)
            document += not line and not titled


def _is_wrapped(lines: list[str]) -> bool:
    """Wrapped lines are short, and sentences end inside them more often than at their ends."""
    broken = sum(not ends_sentence(line) for line in lines)
    inside = sum(len(split_sentences(line)) > 1 for line in lines)
    short = sum(len(line) <= 130 for line in lines) > 0.9 * len(lines)
    return short and broken > len(lines) / 2 and inside > len(lines) / 10
