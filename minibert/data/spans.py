"""From a text with its entities' character spans, as doccano exports it, to words and tags."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from minibert.data.examples import Example
from minibert.messages import MinibertError, log, quoted
from minibert.text.normalizer import Normalizer


def are_spans(label: Any) -> bool:
    return isinstance(label, list) and any(isinstance(x, list | tuple | dict) for x in label)


def from_spans(examples: Iterable[tuple[Example, Any]]) -> Iterator[Example]:
    """Each example comes with its text as it was stored, since the offsets count its spaces too."""
    cutting = []
    for example, text in examples:
        yield (tagged := _tagged(example, text))
        if len(tagged.words) > len(_words(example.text)):
            cutting.append(example.where)
    if cutting:
        log.warning(
            f"In {len(cutting):,} text(s), such as {cutting[0]}, an entity begins or ends inside "
            "a word, where `predict` cannot find it; check the offsets."
        )


def _words(text: str) -> list[str]:
    """Those that `predict` will find."""
    return Normalizer(lowercase=False, strip_accents=False).split(text)


def _tagged(example: Example, text: Any) -> Example:
    if example.words or not isinstance(example.label, list):
        raise MinibertError(
            f"{example.where} needs a text and a list of its spans, which may be []; see "
            "--text-column and --label-column."
        )
    text = str(text)
    spans = sorted({_span(entry, text, example.where) for entry in example.label})
    for (start, end, _), (later, last, _) in itertools.pairwise(spans):
        if later < end:
            raise MinibertError(
                f"{example.where}: the entities {quoted(text[start:end])} and "
                f"{quoted(text[later:last])} overlap, and a word takes one tag; remove one."
            )
    edges = [0, *(edge for start, end, _ in spans for edge in (start, end)), len(text)]
    words, tags = [], []
    for index, (start, end) in enumerate(itertools.pairwise(edges)):
        found = _words(text[start:end])
        kind = spans[index // 2][2] if index % 2 else None  # every second stretch is an entity
        words += found
        tags += [f"{'I' if i else 'B'}-{kind}" if kind else "O" for i in range(len(found))]
    return replace(example, words=words, label=tags)


def _span(entry: Any, text: str, where: str) -> tuple[int, int, str]:
    """[0, 9, "PER"], or an object with those three by name."""
    span = entry
    if isinstance(entry, dict):
        start, end = (entry.get(f"{key}_offset", entry.get(key)) for key in ("start", "end"))
        span = [start, end, entry.get("label")]
    match span:
        case [int(start), int(end), str(kind) | int(kind)] if 0 <= start < end <= len(text):
            if str(kind).strip():
                return start, end, str(kind).strip()
    raise MinibertError(
        f"{where}: {quoted(entry)} is no span of a text of {len(text)} characters; give each "
        "entity as [start, end, type], counting from 0."
    )
