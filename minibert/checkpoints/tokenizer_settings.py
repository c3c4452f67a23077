"""Gather a tokenizer's settings from a folder's files, which overrule each other as in
transformers 5: its class, its special tokens and the tokens that were added to it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from minibert.checkpoints.sentence_models import encoder_folder, encoder_settings
from minibert.checkpoints.small_files import changed_setting, read_object
from minibert.messages import MinibertError, quoted
from minibert.text.internals import BERT_ROLES

Settings = dict[str, Any]
_CLASSES = {  # without "Tokenizer" and "Fast". Many are one class under several names.
    **dict.fromkeys(["Bert", "Electra", "MobileBert", "SqueezeBert", "ConvBert"], "bert"),
    **dict.fromkeys(["LayoutLM", "Lxmert"], "bert"),
    **dict.fromkeys(["Roberta", "Bart", "Longformer"], "roberta"),
    **dict.fromkeys(["XLMRoberta", "Camembert"], "xlm-roberta"),
    **dict.fromkeys(["PreTrained", "TokenizersBackend"], "generic"),
    "DistilBert": "distilbert",
    "GPT2": "gpt2",
    "Albert": "albert",
    "MPNet": "mpnet",
    "T5": "t5",
    "XLNet": "xlnet",
}
_FAIRSEQ = {"pad_token": "<pad>", "unk_token": "<unk>", "mask_token": "<mask>"}
_FAIRSEQ |= {"cls_token": "<s>", "sep_token": "</s>"}


class Family(NamedTuple):
    """What a class of transformers' does, unless the settings say otherwise."""

    model: str | None  # the kind of model in its tokenizer.json
    roles: Mapping[str, str]


FAMILIES = {
    "bert": Family("WordPiece", BERT_ROLES),
    "distilbert": Family("WordPiece", BERT_ROLES),
    "roberta": Family("BPE", _FAIRSEQ),
    "gpt2": Family("BPE", dict.fromkeys(["unk_token", "bos_token", "eos_token"], "<|endoftext|>")),
    "albert": Family("Unigram", BERT_ROLES | {"pad_token": "<pad>", "unk_token": "<unk>"}),
    "xlm-roberta": Family("Unigram", _FAIRSEQ),
    "mpnet": Family("WordPiece", _FAIRSEQ | {"unk_token": "[UNK]"}),
    "t5": Family("Unigram", {"pad_token": "<pad>", "unk_token": "<unk>", "eos_token": "</s>"}),
    "xlnet": Family("Unigram", _FAIRSEQ | {"cls_token": "<cls>", "sep_token": "<sep>"}),
    "generic": Family(None, {}),  # follows tokenizer.json as it is
}


def read_settings(folder: Path) -> Settings:
    encoder, sentence = encoder_folder(folder), encoder_settings(folder)
    settings = read_object(encoder / "tokenizer_config.json")
    if "added_tokens_decoder" not in settings:  # which took the place of the two older files
        settings |= read_object(encoder / "special_tokens_map.json")
    settings.setdefault("model_max_length", settings.get("max_len"))
    if sentence.get("max_seq_length") is not None:
        settings["model_max_length"] = sentence["max_seq_length"]
    settings |= sentence.get("tokenizer_args") or sentence.get("processor_kwargs") or {}
    unusual = dict.fromkeys(["auto_map", "init_inputs", "fast_tokenizer_files", "gguf_file"])
    if setting := changed_setting(settings, unusual | {"fix_mistral_regex": False}):
        raise MinibertError(
            f"The tokenizer in {encoder} has {setting}, which is not supported; if the model "
            "does without it, delete that entry from tokenizer_config.json."
        )
    for key in "do_lower_case", "strip_accents", "tokenize_chinese_chars", "add_prefix_space":
        if not isinstance(settings.get(key), int | None):
            raise MinibertError(f"The tokenizer's {key} in {encoder} must be true or false.")
    return settings


def family_name(folder: Path, settings: Settings, config: Mapping[str, Any]) -> str:
    """By the tokenizer's class, else by the model's type."""
    model_type = config.get("model_type")
    name = settings.get("tokenizer_class") or config.get("tokenizer_class")
    family = model_type if model_type in FAMILIES else "bert" if config else "generic"
    if name:
        family = _CLASSES.get(name.removesuffix("Fast").removesuffix("Tokenizer"))
    if family is None:
        raise MinibertError(
            f"{folder} has the tokenizer_class {quoted(name)}, which cuts text in its own way and "
            "is not supported; choose a model with the tokenizer of BERT or of a relative."
        )
    return "generic" if model_type == "modernbert" else family  # whatever its files call it


def gives_segments(settings: Settings, name: str, config: Mapping[str, Any]) -> bool:
    """Did the transformers that saved this model pass it token_type_ids?"""
    if (inputs := settings.get("model_input_names")) is not None:
        return "token_type_ids" in inputs
    before_5 = int(str(config.get("transformers_version") or 4).partition(".")[0]) < 5
    return name == "bert" or (before_5 and name in ("albert", "xlnet", "generic"))


def named_tokens(settings: Settings, family: Family) -> dict[str, str]:
    """The special tokens that have a role, such as "mask_token"."""
    return {role: _content(token) for role, token in _with_roles(settings, family).items()}


def added_tokens(
    folder: Path, settings: Settings, family: Family, stored: Mapping[str, Any]
) -> list[dict[str, Any]]:
    """The tokens that stay whole, as tokenizer.json lists them. Not all have an id yet."""
    special = list(_with_roles(settings, family).values())
    for key in "additional_special_tokens", "extra_special_tokens":
        more = settings.get(key) or []
        special += more.values() if isinstance(more, dict) else more
    in_file = {token["id"]: token for token in stored.get("added_tokens", [])}
    if (decoder := settings.get("added_tokens_decoder")) is not None:
        by_id = {int(index): token for index, token in decoder.items()}
        by_id = by_id if family.model else in_file | by_id
    else:
        names = set(map(_content, special))
        listed = read_object(folder / "added_tokens.json").items()
        by_id = {index: {"content": x, "special": x in names} for x, index in listed} | in_file
    tokens = {token["content"]: _entry(token) | {"id": i} for i, token in sorted(by_id.items())}
    for token in special:
        flags = token if isinstance(token, dict) else {"content": token}
        tokens.setdefault(_content(token), _entry(flags | {"special": True}))
    return list(tokens.values())


def _with_roles(settings: Settings, family: Family) -> dict[str, Any]:
    return {
        role: token
        for role, token in {**family.roles, **settings}.items()
        if role.endswith("_token") and token and isinstance(token, str | dict)
    }


def _content(token: Any) -> str:
    return token["content"] if isinstance(token, dict) else token


def _entry(token: Mapping[str, Any]) -> dict[str, Any]:
    flags = {flag: bool(token.get(flag)) for flag in ("single_word", "lstrip", "rstrip", "special")}
    normalized = token.get("normalized", not flags["special"])
    return {"content": token["content"], **flags, "normalized": normalized}
