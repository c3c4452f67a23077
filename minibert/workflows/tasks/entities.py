"""From a tag for each word to entities, and back."""

from collections.abc import Sequence
from typing import NamedTuple

from minibert.data.tag_schemes import place_and_type


class Entity(NamedTuple):
    type: str
    start: int  # words[start:stop]
    stop: int


def entities(tags: Sequence[str]) -> list[Entity]:
    """Read any of the usual schemes as CoNLL's scorer does: an I- that continues nothing begins."""
    found: list[Entity] = []
    open_type = None
    for index, (place, kind) in enumerate(map(place_and_type, tags)):
        if place in "IE" and kind == open_type:
            found[-1] = found[-1]._replace(stop=index + 1)
        elif place != "O":
            found.append(Entity(kind, index, index + 1))
        open_type = kind if place in "BI" else None
    return found


def to_iob2(tags: Sequence[str]) -> list[str]:
    """Every entity starts with B-."""
    result = ["O"] * len(tags)
    for kind, start, stop in entities(tags):
        result[start:stop] = [f"B-{kind}"] + [f"I-{kind}"] * (stop - start - 1)
    return result
