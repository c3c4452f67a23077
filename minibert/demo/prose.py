"""The English that ships with Python: the standard library's docstrings and help topics."""

import re
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from minibert.text.sentences import split_sentences

_NOT_PROSE = {"test", "tests", "idle_test", "site-packages", "dist-packages", "pydoc_data"}
_DOCSTRING = re.compile(r'^[ \t]*r?"""(.*?)"""', re.DOTALL | re.MULTILINE)
_SENTENCE = re.compile(r"[A-Z][\w ,;:'\"()/.-]*\.", re.ASCII)


def documents() -> list[list[str]]:
    """A list of sentences for each module and topic. No sentence occurs twice."""
    seen: set[str] = set()
    found = []
    for text in _texts():
        sentences = []
        for paragraph in re.split(r"\n\s*\n", text):
            for sentence in split_sentences(" ".join(re.sub("[*`]", "", paragraph).split())):
                readable = _SENTENCE.fullmatch(sentence) and 4 <= len(sentence.split()) <= 40
                if readable and sentence.lower() not in seen:
                    seen.add(sentence.lower())
                    sentences.append(sentence)
        found += [sentences] if sentences else []
    return found


def _texts() -> Iterator[str]:
    root = Path(sysconfig.get_path("stdlib"))
    for entry in sorted(root.iterdir()):
        files = [] if entry.name in _NOT_PROSE else [entry, *sorted(entry.glob("**/*.py"))]
        for path in files:  # read as text: importing a module would run it
            if path.suffix == ".py" and _NOT_PROSE.isdisjoint(path.relative_to(root).parts):
                source = path.read_text(encoding="utf-8", errors="replace")
                yield "\n\n".join(_DOCSTRING.findall(source))
    from pydoc_data.topics import topics

    yield from (text.translate(str.maketrans("‘’“”", "''\"\"")) for text in topics.values())
