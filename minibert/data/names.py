"""What a table's columns are usually called, and what a user says about a file instead."""

import re
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

# A role's column, by name or by number from 1; "choices" and "label" may take several. The keys
# "sheet" and "encoding" travel here too, so that they pass through the `read` of a user's Task.
Columns: TypeAlias = Mapping[str, str | int | Sequence[str | int]]

# As `name_key` spells them. Earlier names win, but between two texts the user must choose.
USUAL_NAMES = {
    "text": "sentence1 text1 texta sentencea 1string premise question1 startphrase question "
    "questionstem query prompt text texts sentence sentences "
    "review comment tweet message content body 文本 评论 tokens words",
    "pair": "sentence2 text2 textb sentenceb 2string textpair pair hypothesis question2 context "
    "passage paragraph",
    "label": "label goldlabel labels answerkey nertags tags upos class target quality score "
    "similarity sentiment category intent rating isduplicate answers answer y 标签",
    "choices": "choices endings options",
}
KNOWN_NAMES = frozenset(name for names in USUAL_NAMES.values() for name in names.split())
# For `tag`, these come before the usual names.
TAGGING_NAMES = {
    "text": "tokens words token word form",
    "label": "label goldlabel labels nertags tags nertag ner tag upos entities spans",
}


def name_key(name: object) -> str:
    """Without case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", str(name).casefold())


def with_encoding(columns: Columns | None, encoding: str | None) -> Columns:
    return {**(columns or {}), **({"encoding": encoding} if encoding else {})}


def named_columns(columns: Columns) -> dict[str, list[str]]:
    """The names or numbers that were given for each role."""
    return {
        role: [str(name) for name in np.atleast_1d(np.array(names, object))]
        for role, names in columns.items()
        if role not in ("sheet", "encoding")
    }
