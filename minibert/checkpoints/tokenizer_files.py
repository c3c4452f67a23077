"""Read and write a tokenizer's files: vocab.txt or tokenizer.json, and tokenizer_config.json."""

import json
from pathlib import Path
from typing import Any

from minibert.checkpoints.hub import find_model
from minibert.data.files import PathLike, write_json, write_text
from minibert.data.text_files import TextFile
from minibert.messages import MinibertError, listed
from minibert.text.internals import GENERIC, stored_form
from minibert.text.subwords import SubwordTokenizer
from minibert.text.tokenizer import CONTINUATION, LONGEST_WORD, SPECIAL_TOKENS, Tokenizer

TOKENIZER_FILES = ("vocab.txt", "tokenizer.json", "tokenizer_config.json")


def load_tokenizer(model: PathLike) -> Tokenizer:
    """A model's tokenizer, without its weights; or one for a vocabulary file, a piece a line."""
    path = Path(model).expanduser()
    if path.is_file():
        return _tokenizer(_read_vocabulary(path), {})
    folder = find_model(model, weights=False, for_tokenizer=True)
    settings = read_object(folder / "tokenizer_config.json")
    added = [*read_object(folder / "added_tokens.json")]
    generic = settings.get("tokenizer_class") == GENERIC and (folder / "tokenizer.json").exists()
    if (folder / "vocab.txt").exists() and not generic:
        vocabulary = _read_vocabulary(folder / "vocab.txt")
    elif (folder / "tokenizer.json").exists():
        stored = read_object(folder / "tokenizer.json")
        if isinstance(kind := stored.get("model"), dict) and kind.keys() & {"merges", "unk_id"}:
            return SubwordTokenizer(json.dumps(stored, ensure_ascii=False))  # BPE or SentencePiece
        vocabulary, implied, added = _read_wordpiece(stored, folder / "tokenizer.json")
        settings = implied | settings
    else:
        raise MinibertError(f"{folder} has no vocab.txt or tokenizer.json; copy the model's there.")
    if added := [token for token in added if token not in SPECIAL_TOKENS]:
        raise MinibertError(f"{folder} has added tokens ({listed(added, 3)}): not supported.")
    return _tokenizer(vocabulary, settings)


def save_tokenizer(
    tokenizer: Tokenizer, folder: Path, max_length: int, segments: bool, as_json: bool
) -> None:
    name, text, settings = stored_form(tokenizer)
    if as_json and name != "tokenizer.json":
        write_json(folder / "tokenizer.json", _wordpiece_json(tokenizer, settings), keep_old=True)
        roles = "pad_token", "unk_token", "cls_token", "sep_token", "mask_token"
        settings |= dict(zip(roles, SPECIAL_TOKENS))
    write_text(folder / name, text, keep_old=True)
    inputs = ["input_ids", *["token_type_ids"] * segments, "attention_mask"]
    settings |= {"model_max_length": max_length, "model_input_names": inputs}
    write_json(folder / "tokenizer_config.json", settings, keep_old=True)


def read_object(path: Path) -> dict[str, Any]:
    """A JSON object, or an empty one if the file is not there."""
    content = TextFile(path).json() if path.exists() else {}
    if not isinstance(content, dict):
        raise MinibertError(f"{path} should hold a JSON object.")
    return content


def _read_vocabulary(path: Path) -> list[str]:
    # Nothing is stripped: one piece of the Chinese vocabulary is U+2028, a line separator.
    pieces = [line for _, line in TextFile(path)]
    while pieces and not pieces[-1]:
        pieces.pop()
    return pieces


def _wordpiece_json(tokenizer: Tokenizer, settings: dict[str, Any]) -> dict[str, Any]:
    """The same tokenizer in the format of the `tokenizers` library, which need not be installed."""
    options = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": index, "content": token, "special": True, **options}
            for index, token in zip(tokenizer.special_ids, SPECIAL_TOKENS)
        ],
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "lowercase": settings["do_lower_case"],
            "strip_accents": settings["strip_accents"],
            "handle_chinese_chars": settings["tokenize_chinese_chars"],
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {
            "type": "BertProcessing",
            "cls": ["[CLS]", tokenizer.cls_id],
            "sep": ["[SEP]", tokenizer.sep_id],
        },
        "decoder": {"type": "WordPiece", "prefix": CONTINUATION, "cleanup": True},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": CONTINUATION,
            "max_input_chars_per_word": LONGEST_WORD,
            "vocab": {piece: index for index, piece in enumerate(tokenizer.vocabulary)},
        },
    }


def _read_wordpiece(
    stored: dict[str, Any], path: Path
) -> tuple[list[str], dict[str, Any], list[str]]:
    try:
        ids, normalizer = stored["model"]["vocab"], stored["normalizer"]
        by_id = {index: piece for piece, index in ids.items()}
        settings = {
            "do_lower_case": normalizer["lowercase"],
            "strip_accents": normalizer["strip_accents"],
            "tokenize_chinese_chars": normalizer["handle_chinese_chars"],
        }
        added = [token["content"] for token in stored.get("added_tokens", [])]
        return [by_id.get(index, "") for index in range(max(by_id) + 1)], settings, added
    except (KeyError, TypeError, AttributeError, ValueError):
        raise MinibertError(f"{path} does not describe BERT's WordPiece tokenizer.") from None


def _tokenizer(vocabulary: list[str], settings: dict[str, Any]) -> Tokenizer:
    lowercase = settings.get("do_lower_case")
    if lowercase is None:  # BERT-Tiny does not say. A cased vocabulary has capitals or accents.
        # Not isupper(): Google's uncased vocabulary has ℝ, a capital with no small form.
        letters = (x for piece in vocabulary if len(x := piece.removeprefix("##")) == 1)
        lowercase = all(x == x.lower() and x not in "éèáñüöäç" for x in letters)
    return Tokenizer(
        vocabulary,
        lowercase=lowercase,
        strip_accents=settings.get("strip_accents"),
        split_chinese=settings.get("tokenize_chinese_chars", True),
    )
