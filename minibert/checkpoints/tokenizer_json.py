"""Describe a tokenizer in the format of tokenizer.json, without the `tokenizers` library.

transformers 5 takes only the vocabulary from that file when a class such as BertTokenizer is named,
and builds the other steps from the settings. These functions build the same steps.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from minibert.text.internals import BERT_ROLES, layout_of
from minibert.text.tokenizer import CONTINUATION, LONGEST_WORD, SPECIAL_TOKENS, Tokenizer

Description = dict[str, Any]
# The names of the settings in tokenizer_config.json, and in a BertNormalizer.
CASING = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}


def model_kind(description: Description) -> str | None:
    """Older files do not say."""
    model = description["model"]
    marks = {"merges": "BPE", "unk_id": "Unigram", "max_input_chars_per_word": "WordPiece"}
    return model.get("type") or next((kind for key, kind in marks.items() if key in model), None)


def ids_in(description: Description) -> dict[str, int]:
    """Without the added tokens. A Unigram lists its pieces with their scores."""
    vocabulary = description["model"]["vocab"]
    if isinstance(vocabulary, dict):
        return dict(vocabulary)
    return {piece: index for index, (piece, _) in enumerate(vocabulary)}


def wordpiece(
    vocabulary: Mapping[str, int],
    ids: Mapping[str, int],
    roles: Mapping[str, str],
    settings: Mapping[str, Any],
) -> Description:
    """`ids` has the special tokens, which need not be in the vocabulary."""
    casing = {name: settings[key] for key, name in CASING.items()}
    return {
        "normalizer": {"type": "BertNormalizer", "clean_text": True, **casing},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", **_cls_and_sep(ids, roles)},
        "decoder": {"type": "WordPiece", "prefix": CONTINUATION, "cleanup": True},
        "model": {
            "type": "WordPiece",
            "unk_token": roles["unk_token"],
            "continuing_subword_prefix": CONTINUATION,
            "max_input_chars_per_word": LONGEST_WORD,
            "vocab": vocabulary,
        },
    }


def byte_level(stored: Description, settings: Mapping[str, Any]) -> Description:
    """GPT-2's BPE, which RoBERTa has too."""
    spaces = {"add_prefix_space": bool(settings.get("add_prefix_space")), "trim_offsets": True}
    step = {"type": "ByteLevel", **spaces, "use_regex": True}
    model = {"type": "BPE", "dropout": None, "ignore_merges": False}
    model |= {key: stored["model"][key] for key in ("vocab", "merges")}
    return {"normalizer": None, "pre_tokenizer": step, "decoder": step, "model": model}


def roberta_layout(
    ids: Mapping[str, int], roles: Mapping[str, str], settings: Mapping[str, Any]
) -> Description:
    spaces = {"add_prefix_space": bool(settings.get("add_prefix_space")), "trim_offsets": True}
    return {"post_processor": {"type": "RobertaProcessing", **_cls_and_sep(ids, roles), **spaces}}


def sentencepiece(stored: Description, settings: Mapping[str, Any], albert: bool) -> Description:
    steps: list[Description] = []
    if albert:
        steps += [
            {"type": "Replace", "pattern": {"String": quote}, "content": '"'}
            for quote in ("``", "''")
        ]
        if not settings.get("keep_accents"):
            steps += [{"type": "NFKD"}, {"type": "StripAccents"}]
        if settings.get("do_lower_case", True):
            steps += [{"type": "Lowercase"}]
    own = stored.get("normalizer") or {}
    steps += [step for step in own.get("normalizers", [own]) if step.get("type") == "Precompiled"]
    scheme = "always" if settings.get("add_prefix_space", True) else "never"
    spaces = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme}
    words = [{"type": "WhitespaceSplit"}, spaces]
    return {
        "normalizer": {"type": "Sequence", "normalizers": steps},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": words},
        "decoder": spaces,
    }


def tidying(decoder: Description) -> Description:
    """The same decoder, and then transformers' clean-up of spaces, as before a full stop."""
    loose = " .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're"
    steps = [{"type": "Replace", "pattern": {"String": x}, "content": x.strip()} for x in loose]
    return {"type": "Sequence", "decoders": [decoder, {"type": "Fuse"}, *steps]}


def lowering(normalizer: Description | None) -> Description:
    """The same normalizer, after a step that lowers the case. Accents stay as they were."""
    if normalizer and normalizer["type"] == "BertNormalizer":
        accents = normalizer["strip_accents"]
        accents = normalizer["lowercase"] if accents is None else accents
        return normalizer | {"lowercase": True, "strip_accents": accents}
    return {"type": "Sequence", "normalizers": [{"type": "Lowercase"}, *filter(None, [normalizer])]}


def template(tokenizer: Tokenizer) -> Description:
    """A post-processor that lays out texts, and numbers their segments, as `Tokenizer.join`."""
    (opening, between, closing), pieces = layout_of(tokenizer), tokenizer.vocabulary

    def marks(ids: Sequence[int], segment: int) -> list[Description]:
        return [{"SpecialToken": {"id": pieces[index], "type_id": segment}} for index in ids]

    a, b = ({"Sequence": {"id": name, "type_id": segment}} for segment, name in enumerate("AB"))
    return {
        "type": "TemplateProcessing",
        "single": [*marks(opening, 0), a, *marks(closing, 0)],
        "pair": [*marks(opening, 0), a, *marks(between, 0), b, *marks(closing, 1)],
        "special_tokens": {
            pieces[index]: {"id": pieces[index], "ids": [index], "tokens": [pieces[index]]}
            for index in opening + between + closing
        },
    }


def described(tokenizer: Tokenizer, settings: Mapping[str, Any]) -> Description:
    """Our own WordPiece."""
    ids = {piece: index for index, piece in enumerate(tokenizer.vocabulary)}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    added = [{"id": ids[x], "content": x, "special": True, **flags} for x in SPECIAL_TOKENS]
    return {"version": "1.0", "added_tokens": added, **wordpiece(ids, ids, BERT_ROLES, settings)}


def own_wordpiece(description: Description, vocabulary: Sequence[str] | None) -> Tokenizer | None:
    """Our own WordPiece, if it does just what is described."""
    normalizer, added = description.get("normalizer") or {}, description["added_tokens"]
    if model_kind(description) != "WordPiece" or normalizer.get("type") != "BertNormalizer":
        return None
    ids, whole = ids_in(description), {token["content"] for token in added}
    if whole != {*SPECIAL_TOKENS} or not whole <= ids.keys():
        return None
    by_id = {index: piece for piece, index in ids.items()}
    tokenizer = Tokenizer(
        vocabulary or [by_id.get(index, "") for index in range(max(by_id) + 1)],
        lowercase=normalizer["lowercase"],
        strip_accents=normalizer["strip_accents"],
        split_chinese=normalizer["handle_chinese_chars"],
    )
    berts = wordpiece(ids, ids, BERT_ROLES, {key: normalizer[x] for key, x in CASING.items()})
    is_same = (
        not departure(description, berts)
        and description.get("post_processor") in (berts["post_processor"], template(tokenizer))
        and not any(token["normalized"] or token["single_word"] for token in added)
    )
    return tokenizer if is_same else None


def departure(stored: Description, built: Description) -> str | None:
    """The first step that cuts text otherwise in the two, apart from what the settings decide."""
    decided = {*CASING.values(), "add_prefix_space", "trim_offsets", "vocab", "merges"}
    for name in "normalizer", "pre_tokenizer", "model":
        theirs, ours = stored.get(name) or {}, built[name] or {}
        shared = (theirs.keys() & ours.keys()) - decided
        if bool(theirs) != bool(ours) or any(theirs[key] != ours[key] for key in shared):
            return name
    return None


def _cls_and_sep(ids: Mapping[str, int], roles: Mapping[str, str]) -> Description:
    tokens = {role: roles[f"{role}_token"] for role in ("cls", "sep")}
    return {role: [token, ids[token]] for role, token in tokens.items()}
