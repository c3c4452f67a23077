"""WordPiece tokenization, and the [CLS] A [SEP] B [SEP] layout (section 3, figure 2)."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from minibert.messages import MinibertError, listed
from minibert.text.normalizer import Normalizer

SPECIAL_TOKENS = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")
CONTINUATION = "##"
LONGEST_WORD = 100  # in characters; anything longer is [UNK]
_SPECIAL = re.compile("(" + "|".join(map(re.escape, SPECIAL_TOKENS)) + ")")
_REMEMBERED_CHUNKS = 50_000


class Piece(NamedTuple):
    id: int
    start: int  # text[start:end] is what the piece stands for
    end: int


class Layout(NamedTuple):
    """The ids of the special tokens before the text, between the two of a pair, and at the end."""

    opening: list[int]
    between: list[int]
    closing: list[int]

    def size(self, texts: int) -> int:
        return len(self.opening) + (texts - 1) * len(self.between) + len(self.closing)


@dataclass(frozen=True, slots=True)
class Encoding:
    """One sequence for the model. All four lists have an entry for each token."""

    tokens: list[str]
    ids: list[int]
    segments: list[int]
    offsets: list[tuple[int, int]]  # in code points of the original text; (0, 0) if added
    cut: int = 0  # how many tokens truncation removed


class Tokenizer:
    """Cut text into the pieces of a vocabulary, in which a piece's id is its place.

    `lowercase` makes an uncased tokenizer, which also strips accents unless told otherwise.
    """

    _keeps_the_end = False  # of a text that is too long, as a checkpoint may ask

    def __init__(
        self,
        vocabulary: Iterable[str],
        *,
        lowercase: bool = True,
        strip_accents: bool | None = None,
        split_chinese: bool = True,
    ) -> None:
        self.vocabulary = tuple(vocabulary)
        self._ids = {piece: index for index, piece in enumerate(self.vocabulary)}
        if missing := [token for token in SPECIAL_TOKENS if token not in self._ids]:
            raise MinibertError(f"This is not a BERT vocabulary: it lacks {listed(missing)}.")
        self.special_ids = tuple(self._ids[token] for token in SPECIAL_TOKENS)
        self.pad_id, self.unknown_id, self.cls_id, self.sep_id, self.mask_id = self.special_ids
        self._layout = Layout([self.cls_id], [self.sep_id], [self.sep_id])
        strip_accents = lowercase if strip_accents is None else strip_accents
        self._normalizer = Normalizer(lowercase, strip_accents, split_chinese)
        self._known: dict[str, list[Piece]] = {}  # most of a text is a few words, repeated

    def __len__(self) -> int:
        return len(self.vocabulary)

    def encode(self, text: str, pair: str | None = None, max_length: int | None = None) -> Encoding:
        """[CLS] text [SEP], or [CLS] text [SEP] pair [SEP], cut to `max_length` if one is given."""
        return self.join(self.pieces(text), None if pair is None else self.pieces(pair), max_length)

    def decode(self, ids: Iterable[int], *, keep_special: bool = False) -> str:
        """Glue pieces back into words. Case, accents and the original spacing are gone."""
        hidden = () if keep_special else (self.pad_id, self.cls_id, self.sep_id)
        ids = list(ids)
        if unknown := [int(index) for index in ids if not 0 <= index < len(self)]:
            raise MinibertError(f"Token ids run from 0 to {len(self) - 1}, not to {unknown[0]}.")
        return self._text_of(index for index in ids if index not in hidden)

    def pieces(self, text: str) -> list[Piece]:
        """A text's pieces, with no special token added. Those typed in the text stay whole."""
        pieces: list[Piece] = []
        offset = 0
        for part in _SPECIAL.split(text):
            if part in SPECIAL_TOKENS:
                pieces.append(Piece(self._ids[part], offset, offset + len(part)))
            else:
                for chunk in self._normalizer.chunks.finditer(part):
                    at = offset + chunk.start()
                    for index, start, end in self._chunk_pieces(chunk[0]):
                        pieces.append(Piece(index, at + start, at + end))
            offset += len(part)
        return pieces

    def join(
        self,
        first: Sequence[Piece],
        second: Sequence[Piece] | None = None,
        max_length: int | None = None,
    ) -> Encoding:
        """Add the special tokens to one or two runs of pieces."""
        parts = [first] if second is None else [first, second]
        before = sum(map(len, parts))
        if max_length is not None:
            room = max_length - self._layout.size(len(parts))
            if room < len(parts):
                raise MinibertError(f"A maximum length of {max_length} leaves no room for text.")
            kept = fit_pair(len(first), len(second or ()), room)
            parts = [x[len(x) - n :] if self._keeps_the_end else x[:n] for x, n in zip(parts, kept)]
        opening, between, closing = ([Piece(index, 0, 0) for index in ids] for ids in self._layout)
        pieces, segments = opening, [0] * len(opening)
        for segment, (part, after) in enumerate(zip(parts, [between, closing][-len(parts) :])):
            pieces += [*part, *after]
            segments += [segment] * (len(part) + len(after))
        ids = [piece.id for piece in pieces]
        tokens = [self.vocabulary[index] for index in ids]
        offsets = [(piece.start, piece.end) for piece in pieces]
        return Encoding(tokens, ids, segments, offsets, cut=before - sum(map(len, parts)))

    def _text_of(self, ids: Iterable[int]) -> str:
        text = " ".join(self.vocabulary[index] for index in ids)
        return re.sub(r" (?=[.,!?])", "", text.replace(f" {CONTINUATION}", ""))

    def _readable(self, index: int) -> str:
        return self.vocabulary[index]

    def _continues(self, piece: str) -> bool:
        """Is this piece the rest of a word, rather than its start?"""
        return piece.startswith(CONTINUATION)

    def _by_word(self, text: str) -> list[list[Piece]]:
        words: list[list[Piece]] = []
        for piece in self.pieces(text):
            if not (words and self._continues(self.vocabulary[piece.id])):
                words.append([])
            words[-1].append(piece)
        return words

    def _chunk_pieces(self, chunk: str) -> list[Piece]:
        pieces = self._known.get(chunk)
        if pieces is None:
            pieces = [
                Piece(index, word.origins[start], word.origins[end - 1] + 1)
                for word in self._normalizer.words(chunk)
                for index, start, end in self._word_pieces(word.text)
            ]
            if len(self._known) < _REMEMBERED_CHUNKS and len(chunk) <= LONGEST_WORD:
                self._known[chunk] = pieces
        return pieces

    def _word_pieces(self, word: str) -> list[Piece]:
        """WordPiece itself: take the longest piece that fits, again and again."""
        unknown = [Piece(self.unknown_id, 0, len(word))]
        if len(word) > LONGEST_WORD:
            return unknown
        pieces, start = [], 0
        while start < len(word):
            prefix = CONTINUATION if start else ""
            for end in range(len(word), start, -1):
                if prefix + word[start:end] in self._ids:
                    break
            else:
                return unknown
            pieces.append(Piece(self._ids[prefix + word[start:end]], start, end))
            start = end
        return pieces


def fit_pair(first: int, second: int, room: int) -> tuple[int, int]:
    """How many tokens of two texts to keep, taking from the longer one until they fit."""
    if first > second:
        return fit_pair(second, first, room)[::-1]
    first = min(first, room // 2)
    return first, min(second, room - first)
