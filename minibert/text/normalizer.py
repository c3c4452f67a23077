"""Clean a text and cut it into words, remembering where each character came from.

The rules are those of the `tokenizers` library. Character classes come from Python's Unicode
tables, so a few hundred rare code points may be classed differently by another version.
"""

import functools
import re
import string
import unicodedata
from typing import NamedTuple

_SPACES = " \t\n\r\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000"
_CHINESE = (
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002a6df\U0002a700-\U0002b81f"
    "\U0002b920-\U0002ceaf\U0002f800-\U0002fa1f"
)
# Chinese is written without spaces, so each of its characters counts as a word.
_CHUNKS = f"[{_CHINESE}]|[^{_SPACES}{_CHINESE}]+"
_CHUNKS_WITH_CHINESE_WHOLE = f"[^{_SPACES}]+"


class Word(NamedTuple):
    text: str
    origins: list[int]  # for each character, the index of the one that it came from


class Normalizer(NamedTuple):
    lowercase: bool = True
    strip_accents: bool = True
    split_chinese: bool = True

    @property
    def chunks(self) -> re.Pattern[str]:
        """Matches what lies between spaces."""
        return re.compile(_CHUNKS if self.split_chinese else _CHUNKS_WITH_CHINESE_WHOLE)

    def split(self, text: str) -> list[str]:
        """A whole text's words and punctuation marks, without their places."""
        return [word.text for chunk in self.chunks.findall(text) for word in self.words(chunk)]

    def words(self, chunk: str) -> list[Word]:
        """Normalise a chunk, and make each punctuation mark a word: "Café's" gives cafe ' s."""
        words: list[tuple[list[str], list[int]]] = []
        in_word = False
        for index, original in enumerate(chunk):
            for char in _normalize(original, self.lowercase, self.strip_accents):
                alone = char in string.punctuation or unicodedata.category(char)[0] == "P"
                if alone or not in_word:
                    words.append(([], []))
                words[-1][0].append(char)
                words[-1][1].append(index)
                in_word = not alone
        return [Word("".join(chars), origins) for chars, origins in words]


@functools.lru_cache(maxsize=2**16)
def _normalize(char: str, lowercase: bool, strip_accents: bool) -> str:
    """What one character becomes: nothing, one character or several."""
    if char == "\ufffd" or unicodedata.category(char) in ("Cc", "Cf", "Co", "Cs"):
        return ""  # control, formatting and private-use characters, and broken ones
    if strip_accents:
        parts = unicodedata.normalize("NFD", char)  # é is an e and an accent
        char = "".join(part for part in parts if unicodedata.category(part) != "Mn")
    return "".join(part.lower() for part in char) if lowercase else char
