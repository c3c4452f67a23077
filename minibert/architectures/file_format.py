"""Translate between transformers' names and ours, for one kind of checkpoint."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from minibert.arrays import Array
from minibert.messages import MinibertError
from minibert.model.config import Config

OWN_PREFIX = "minibert-"  # of the model_type of an architecture that transformers does not have
# Settings that would change the answers, with the one value that minibert implements.
_REQUIRED = {
    "position_embedding_type": "absolute",
    "is_decoder": False,
    "tie_word_embeddings": True,
    "quantization_config": None,
    "add_cross_attention": False,
    "is_causal": False,
    "pruned_heads": {},
    "auto_map": {},  # the model's own code
    "transformers_weights": "model.safetensors",
}
# What follows `class_prefix` in the name of transformers' class, by our task.
CLASSES = {
    "classify": "ForSequenceClassification",
    "regress": "ForSequenceClassification",
    "tag": "ForTokenClassification",
    "qa": "ForQuestionAnswering",
    "choose": "ForMultipleChoice",
}
# Theirs to ours. The last of ours is the one that we write.
_ACTIVATIONS = {
    "gelu_python": "gelu",
    "gelu_pytorch_tanh": "gelu_tanh",
    "gelu_fast": "gelu_tanh",
    "gelu_new": "gelu_tanh",
    "gelu": "gelu",
    "relu": "relu",
    "tanh": "tanh",
}


@dataclass(frozen=True)
class FileFormat:
    model_type: str
    class_prefix: str
    keys: Mapping[str, str]  # Config's field to config.json's key
    implied: Mapping[str, Any] = field(default_factory=dict)  # what config.json leaves unsaid
    required: Mapping[str, Any] = field(default_factory=dict)  # as `_REQUIRED`, for this kind
    renames: Mapping[str, str] = field(default_factory=dict)  # parts of our tensor names to theirs
    body: str = ""  # what the names below the heads start with, if not the model type
    transposed: tuple[str, ...] = ()  # the ends of our names for matrices stored as (in, out)
    ignored: tuple[str, ...] = ()  # the ends of their names for tensors that are not weights
    classes: Mapping[str, str] = field(default_factory=dict)  # where they differ from CLASSES
    reads_vocab_txt: bool = True  # if not, transformers needs even WordPiece as a tokenizer.json
    aliases: Mapping[str, str] = field(default_factory=dict)  # short names for models on the hub
    synonyms: Mapping[str, str] = field(default_factory=dict)  # keys that overrule those of `keys`
    reads_segments: bool = True  # if not, ours gives every token segment 0

    def read_config(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        """The values of a Config's fields."""
        for key, value in {**_REQUIRED, **self.required}.items():
            if stored.get(key) not in (None, value):
                raise MinibertError(
                    f"A model with {key}={stored[key]!r:.80} is not supported; choose another, or "
                    "delete that entry if the weights were made without it."
                )
        stored = {**stored, **{key: stored[x] for x, key in self.synonyms.items() if x in stored}}
        values: dict[str, Any] = {ours: stored.get(theirs) for ours, theirs in self.keys.items()}
        values = {**self.implied, **{k: value for k, value in values.items() if value is not None}}
        values.setdefault("classifier_dropout", values.get("dropout", Config.dropout))
        activation = str(values.get("activation", "gelu"))
        return values | {"activation": _ACTIVATIONS.get(activation, activation)}

    def write_config(self, config: Config) -> dict[str, Any]:
        stored = {theirs: getattr(config, ours) for ours, theirs in self.keys.items()}
        activation = {ours: theirs for theirs, ours in _ACTIVATIONS.items()}[config.activation]
        return {"model_type": self.model_type, **stored, self.keys["activation"]: activation}

    def our_name(self, name: str) -> str:
        if name.startswith("heads."):
            return name
        name = name.removeprefix(f"{self.body or self.model_type}.")
        name = name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")
        for ours, theirs in self.renames.items():
            name = re.sub(rf"\b{re.escape(theirs)}", ours, name)
        # A file may hold both. The decoder's sorts last, and so wins, as it does in transformers.
        return name.replace("cls.predictions.decoder.bias", "cls.predictions.bias")

    def their_name(self, name: str, task: str | None = None) -> str:
        if name.startswith("heads."):  # of several tasks, for which transformers has no names
            return name
        in_body = name.startswith(("embeddings.", "encoder."))
        for ours, theirs in self.renames.items():
            name = name.replace(ours, theirs)
        in_body = in_body or name.startswith("pooler.")
        return f"{self.body or self.model_type}.{name}" if in_body else name

    def is_turned(self, name: str) -> bool:
        return name.endswith(self.transposed)

    def turned(self, name: str, tensor: Array) -> Array:
        """From our layout of a tensor to the file's, or back."""
        return np.ascontiguousarray(tensor.T) if self.is_turned(name) else tensor


class _OwnFormat(FileFormat):
    def read_config(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        values = {name: stored[name] for name in self.keys if name in stored}
        activation = str(values.get("activation", "gelu"))
        values["activation"] = _ACTIVATIONS.get(activation, activation)
        # JSON has no tuples.
        return {name: tuple(x) if isinstance(x, list) else x for name, x in values.items()}

    def our_name(self, name: str) -> str:
        return name.removeprefix(f"{self.model_type}.")


def own_format(name: str, config: type[Config]) -> FileFormat:
    """For an architecture that transformers does not have: our own names, for everything."""
    keys = {field.name: field.name for field in fields(config)}
    return _OwnFormat(OWN_PREFIX + name.lower(), name, keys)
