"""The usual ways to write down entities with a tag for each word.

A tag gives the word's place in its entity: B begins, I or M is inside, E or L ends, and S, U or W
is a whole entity. O is outside. That covers IOB1, IOB2, IOE, IOBES, BILOU and BMES.
"""

import functools
import re
from collections.abc import Iterable

_PLACES = dict(zip("BIMELSUW", "BIIEESSS"))
_PLACE = f"(?P<place>[{''.join(_PLACES)}])"
_FORMS = [  # B-PER or B_PER; PER-B; a bare B
    re.compile(form, re.IGNORECASE)
    for form in (f"{_PLACE}[-_](?P<type>.+)", f"(?P<type>.+)-{_PLACE}", _PLACE)
]
# Some models also have labels for special tokens, and X for the later pieces of a word.
_FOR_NO_WORD = re.compile(r"X|PAD|-100|\[[A-Z]+\]|</?[A-Za-z]+>")
_UNTYPED = "entity"


@functools.lru_cache(maxsize=2**12)
def place_and_type(tag: str) -> tuple[str, str]:
    """The place is B, I, E, S or O. A tag that is just a type, such as PERSON, is an I."""
    if tag in ("O", "o") or _FOR_NO_WORD.fullmatch(tag):
        return "O", ""
    if match := _match(tag):
        return _PLACES[match["place"].upper()], match.groupdict().get("type", _UNTYPED)
    return "I", tag


def is_entity_tag(tag: str) -> bool:
    """Would it be taken for one even on its own?"""
    return tag in ("O", "o", "B", "I") or (len(tag) > 1 and bool(_match(tag)))


def are_entity_tags(tags: Iterable[str]) -> bool:
    """B-PER, I-PER and O, as against parts of speech."""
    found = {tag for tag in tags if not _FOR_NO_WORD.fullmatch(tag)}
    inside = found - {"O", "o"}
    if all(map(_match, inside)):
        return any(map(is_entity_tag, found))
    are_types = all(re.fullmatch(r"[^\W\d].+", tag) and not _match(tag) for tag in inside)
    return are_types and inside != found


def _match(tag: str) -> re.Match[str] | None:
    return next(filter(None, (form.fullmatch(tag) for form in _FORMS)), None)
