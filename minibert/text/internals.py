"""What the rest of minibert needs to know of any tokenizer, and a user does not."""

from typing import Any

from minibert.text.subwords import SubwordTokenizer
from minibert.text.tokenizer import Layout, Piece, Tokenizer

GENERIC = "PreTrainedTokenizerFast"  # transformers' class that follows tokenizer.json as it is


def layout_of(tokenizer: Tokenizer) -> Layout:
    return tokenizer._layout


def pieces_by_word(tokenizer: Tokenizer, text: str) -> list[list[Piece]]:
    return tokenizer._by_word(text)


def continuations(tokenizer: Tokenizer) -> list[bool]:
    """For each piece: is it the rest of a word, rather than its start?"""
    return [tokenizer._continues(piece) for piece in tokenizer.vocabulary]


def readable(tokenizer: Tokenizer, index: int) -> str:
    """A piece as a person would write it."""
    return tokenizer._readable(index)


def vocabulary_text(tokenizer: Tokenizer) -> str:
    return "".join(f"{piece}\n" for piece in tokenizer.vocabulary)


def stored_form(tokenizer: Tokenizer) -> tuple[str, str, dict[str, Any]]:
    """The name of its file, that file's text, and its entries in tokenizer_config.json."""
    if isinstance(tokenizer, SubwordTokenizer):
        settings: dict[str, Any] = {"tokenizer_class": GENERIC, **tokenizer._roles}
        return "tokenizer.json", tokenizer._description, settings
    settings = {
        "tokenizer_class": "BertTokenizer",
        "do_lower_case": tokenizer._normalizer.lowercase,
        "strip_accents": tokenizer._normalizer.strip_accents,
        "tokenize_chinese_chars": tokenizer._normalizer.split_chinese,
    }
    return "vocab.txt", vocabulary_text(tokenizer), settings
