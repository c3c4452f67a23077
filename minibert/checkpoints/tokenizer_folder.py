"""Build the tokenizer that transformers would build from a folder.

BERT's own is our hand-written WordPiece. Any other is run by the `tokenizers` library.
"""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from minibert.checkpoints import tokenizer_json
from minibert.checkpoints.sentence_models import encoder_folder, encoder_settings
from minibert.checkpoints.small_files import read_json, read_lines, read_object
from minibert.checkpoints.tokenizer_json import CASING, Description, ids_in, model_kind
from minibert.checkpoints.tokenizer_settings import (
    FAMILIES,
    Settings,
    added_tokens,
    family_name,
    gives_segments,
    named_tokens,
    read_settings,
)
from minibert.messages import MinibertError, listed, log
from minibert.text.internals import BERT_ROLES, keep_the_end
from minibert.text.subwords import SubwordTokenizer
from minibert.text.tokenizer import Tokenizer

_SAVE_AGAIN = "open it with transformers' AutoTokenizer, and save_pretrained() it beside the model"


class StoredTokenizer(NamedTuple):
    tokenizer: Tokenizer
    max_length: int | None
    gives_segments: bool  # does transformers pass the model token_type_ids?
    added: Mapping[str, int]  # the tokens that are not in the vocabulary proper


def read_tokenizer(folder: Path) -> StoredTokenizer:
    try:
        return _read(folder)
    except MinibertError:
        raise
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise MinibertError(
            f"The tokenizer's files in {folder} are malformed ({error!r}); get a new copy."
        ) from None


def looks_uncased(vocabulary: Sequence[str]) -> bool:
    """For a model that does not say, as BERT-Tiny. A cased vocabulary has capitals or accents."""
    # Not isupper(): Google's uncased vocabulary has ℝ, a capital with no small form.
    letters = (x for piece in vocabulary if len(x := piece.removeprefix("##")) == 1)
    return all(x == x.lower() and x not in "éèáñüöäç" for x in letters)


def _read(root: Path) -> StoredTokenizer:
    folder, settings = encoder_folder(root), read_settings(root)
    config = read_object(folder / "config.json")
    name = family_name(folder, settings, config)
    has_segments = gives_segments(settings, name, config)
    stored, pieces = _vocabulary(folder, settings, name)
    if not (folder / "tokenizer.json").exists():  # then something must supply the other steps
        usual, other = ("bert", "mpnet") if pieces else ("roberta", "gpt2")
        name = other if name == other else usual
    elif FAMILIES[name].model != model_kind(stored):
        name = "generic"

    roles, ids = named_tokens(settings, FAMILIES[name]), ids_in(stored)
    if name == "gpt2":  # `generate` stops at the separator
        roles |= {"sep_token": roles["eos_token"]} if "eos_token" in roles else {}
    if name == "t5":  # it has no opening token, and its decoder starts from the padding
        roles.setdefault("cls_token", roles["pad_token"])
    tokens = added_tokens(folder, settings, FAMILIES[name], stored)
    unlisted = [t["content"] for t in tokens if "id" not in t and t["content"] not in ids]
    if missing := [x for x in unlisted if x in BERT_ROLES.values() and name.endswith("bert")]:
        if missing[0] in map(str.strip, ids):
            raise MinibertError(
                f"The vocabulary in {folder} has spaces around its pieces; remove them."
            )
        raise MinibertError(
            f"{folder} holds what is not a BERT vocabulary: it lacks {listed(missing)}; get a new "
            "copy, or name its own special tokens in tokenizer_config.json."
        )
    added: dict[str, int] = {}
    for token in tokens:
        content, free = token["content"], len(ids) + len(added)
        # A role may name a token that the model has no row for, and so never met.
        if content not in ids and ("id" in token or free < config.get("vocab_size", free + 1)):
            added[content] = free
    ids |= added

    description = stored | _steps(folder, name, stored, ids, roles, settings)
    description["added_tokens"] = [
        token | {"id": ids[token["content"]]} for token in tokens if token["content"] in ids
    ]
    description |= {"truncation": None, "padding": None}
    if encoder_settings(root).get("do_lower_case"):
        description["normalizer"] = tokenizer_json.lowering(description.get("normalizer"))

    split_special = bool(settings.get("split_special_tokens"))
    is_berts = all(roles.get(role, x) == x for role, x in BERT_ROLES.items()) and not split_special
    tokenizer = tokenizer_json.own_wordpiece(description, pieces) if is_berts else None
    if tokenizer is None:
        text = json.dumps(description, ensure_ascii=False)
        tokenizer = SubwordTokenizer(text, roles, split_special)
    side = settings.get("truncation_side") or (stored.get("truncation") or {}).get("direction")
    if side not in (None, "left", "right", "Left", "Right"):
        raise MinibertError(f"The truncation_side in {folder} must be left or right, not {side!r}.")
    if side in ("left", "Left"):
        keep_the_end(tokenizer)
    limit = settings["model_max_length"]  # 1e30 stands for none
    limit = int(limit) if limit is not None and 0 < limit < 1e9 else None
    return StoredTokenizer(tokenizer, limit, has_segments, added)


def _vocabulary(folder: Path, settings: Settings, name: str) -> tuple[Description, list[str]]:
    """tokenizer.json, else the part of it that older files give; and vocab.txt, if it is used."""
    pieces = read_lines(folder / "vocab.txt") if (folder / "vocab.txt").exists() else []
    ids = {piece: index for index, piece in enumerate(pieces)}
    if (folder / "tokenizer.json").exists():
        stored = read_object(folder / "tokenizer.json")
        theirs = ids_in(stored)
        # Some versions of `tokenizers` strip a piece that is only white space.
        if pieces and any(piece.strip() for piece, _ in ids.items() ^ theirs.items()):
            if name != "generic":
                log.warning(
                    f"{folder} has one vocabulary in vocab.txt and another in tokenizer.json; "
                    "following the second, as transformers does. Delete it to use the first."
                )
            pieces = []
        return stored, pieces
    has_merges = (folder / "vocab.json").exists() and (folder / "merges.txt").exists()
    if pieces and not (has_merges and FAMILIES[name].model == "BPE"):
        return {"model": {"vocab": ids}}, pieces
    if has_merges:
        if name == "gpt2" and (
            keys := [k for k in ("bos", "eos") if settings.get(f"add_{k}_token")]
        ):
            raise MinibertError(
                f"add_{keys[0]}_token is supported only in a tokenizer.json, which {folder} lacks; "
                f"{_SAVE_AGAIN}."
            )
        lines = read_lines(folder / "merges.txt")
        merges = [line for line in lines if line and not line.startswith("#version")]
        return {"model": {"vocab": read_json(folder / "vocab.json"), "merges": merges}}, []
    if FAMILIES[name].model == "Unigram" or any(folder.glob("*.model")):
        raise MinibertError(
            f"{folder} has no tokenizer.json, and minibert does not read SentencePiece's .model "
            f"files; {_SAVE_AGAIN}."
        )
    raise MinibertError(
        f"{folder} has no vocab.txt or tokenizer.json, nor both vocab.json and merges.txt; copy "
        "the model's there, with its tokenizer_config.json."
    )


def _steps(
    folder: Path,
    name: str,
    stored: Description,
    ids: Mapping[str, int],
    roles: Mapping[str, str],
    settings: Settings,
) -> Description:
    """What the tokenizer's class puts in the place of tokenizer.json's own steps."""
    if name == "generic":
        return {}
    if name == "xlnet":  # which strips accents whatever its settings say
        settings = {"do_lower_case": settings.get("do_lower_case")}
    if name == "t5":
        steps = tokenizer_json.sentencepiece(stored, {}, albert=False)
        is_tidied = settings.get("clean_up_tokenization_spaces")
        return steps | ({"decoder": tokenizer_json.tidying(steps["decoder"])} if is_tidied else {})
    if FAMILIES[name].model == "Unigram":
        return tokenizer_json.sentencepiece(stored, settings, name in ("albert", "xlnet"))
    if name in ("gpt2", "roberta"):
        steps = tokenizer_json.byte_level(stored, settings)
    else:
        casing = _casing(folder, stored, settings)
        steps = tokenizer_json.wordpiece(stored["model"]["vocab"], ids, roles, casing)
    if name in ("roberta", "mpnet"):
        steps |= tokenizer_json.roberta_layout(ids, roles, settings)
    if "pre_tokenizer" in stored and (step := tokenizer_json.departure(stored, steps)):
        log.warning(
            f"The {step} in {folder / 'tokenizer.json'} is not that of the tokenizer's class, "
            "which overrules it, as in transformers 5. To follow the file, set tokenizer_class to "
            "PreTrainedTokenizerFast in tokenizer_config.json."
        )
    return steps


def _casing(folder: Path, stored: Description, settings: Settings) -> dict[str, Any]:
    """Where the settings are silent, transformers would lower-case even a cased model's text."""
    usual = {"do_lower_case": True, "strip_accents": None, "tokenize_chinese_chars": True}
    casing, normalizer = dict(usual), stored.get("normalizer") or {}
    if normalizer.get("type") == "BertNormalizer":
        casing = {key: normalizer[name] for key, name in CASING.items()}
    elif settings.get("do_lower_case") is None:
        casing["do_lower_case"] = looks_uncased(stored["model"]["vocab"])
    for key in usual:
        if settings.get(key) is not None or (key in settings and usual[key] is None):
            casing[key] = settings[key] if settings[key] is None else bool(settings[key])
        elif casing[key] != usual[key] and (folder / "config.json").exists():
            log.warning(
                f"{folder / 'tokenizer_config.json'} does not set {key}; taking "
                f"{json.dumps(casing[key])} from the tokenizer's other files, where transformers "
                f"would take {json.dumps(usual[key])}. Set it there, and the two agree."
            )
    return casing
