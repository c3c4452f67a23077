"""What the rest of minibert needs to know of any tokenizer, and a user does not."""

from collections.abc import Iterable
from typing import Any

from minibert.text.normalizer import Normalizer
from minibert.text.subwords import ROLES, SubwordTokenizer
from minibert.text.tokenizer import SPECIAL_TOKENS, Layout, Piece, Tokenizer

GENERIC = "PreTrainedTokenizerFast"  # transformers' class that follows tokenizer.json as it is
BERT_ROLES = dict(zip(ROLES, SPECIAL_TOKENS))


def layout_of(tokenizer: Tokenizer) -> Layout:
    return tokenizer._layout


def ids_of(tokenizer: Tokenizer, pieces: Iterable[str]) -> list[int]:
    """Of those that it has."""
    return [tokenizer._ids[piece] for piece in pieces if piece in tokenizer._ids]


def pieces_by_word(tokenizer: Tokenizer, text: str) -> list[list[Piece]]:
    return tokenizer._by_word(text)


def words_of(tokenizer: Tokenizer, text: str) -> list[str]:
    """Words and punctuation marks, without the case or accents that our WordPiece cannot write."""
    rules = getattr(tokenizer, "_normalizer", Normalizer(lowercase=False, strip_accents=False))
    return rules.split(text)


def continuations(tokenizer: Tokenizer) -> list[bool]:
    """For each piece: is it the rest of a word, rather than its start?"""
    return [tokenizer._continues(piece) for piece in tokenizer.vocabulary]


def readable(tokenizer: Tokenizer, index: int) -> str:
    """A piece as a person would write it."""
    return tokenizer._readable(index)


def keep_the_end(tokenizer: Tokenizer) -> None:
    """From now on, truncation takes from the start of a text."""
    tokenizer._keeps_the_end = True


def second_segment(tokenizer: Tokenizer) -> int | None:
    """The segment that its own files give a pair's second text; None if they mark it otherwise."""
    return tokenizer._second_segment if isinstance(tokenizer, SubwordTokenizer) else 1


def has_newer_settings(tokenizer: Tokenizer) -> bool:
    """Would version 0.1.0 read its files as another tokenizer?"""
    is_unusual = isinstance(tokenizer, SubwordTokenizer) and tokenizer._is_unusual
    return is_unusual or tokenizer._keeps_the_end


def vocabulary_text(tokenizer: Tokenizer) -> str:
    return "".join(f"{piece}\n" for piece in tokenizer.vocabulary)


def stored_form(tokenizer: Tokenizer) -> tuple[str, str, dict[str, Any]]:
    """The name of its file, that file's text, and its entries in tokenizer_config.json."""
    settings: dict[str, Any] = {"truncation_side": "left"} if tokenizer._keeps_the_end else {}
    if isinstance(tokenizer, SubwordTokenizer):
        # To name a token is to keep it whole, so one that we only guessed stays unnamed.
        roles = {role: x for role, x in tokenizer._roles.items() if x in tokenizer._whole}
        settings |= {"tokenizer_class": GENERIC, **roles}
        settings |= {"split_special_tokens": True} if tokenizer._split_special else {}
        return "tokenizer.json", tokenizer._description, settings
    settings |= {
        "tokenizer_class": "BertTokenizer",
        "do_lower_case": tokenizer._normalizer.lowercase,
        "strip_accents": tokenizer._normalizer.strip_accents,
        "tokenize_chinese_chars": tokenizer._normalizer.split_chinese,
    }
    return "vocab.txt", vocabulary_text(tokenizer), settings
