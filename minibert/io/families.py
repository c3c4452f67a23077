"""Translate between transformers' names and ours, for BERT and for DistilBERT."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from minibert.messages import MinibertError, listed
from minibert.model.config import Config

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
class Family:
    model_type: str
    class_prefix: str
    fields: Mapping[str, str]  # Config's field to config.json's key
    implied: Mapping[str, Any] = field(default_factory=dict)  # what config.json leaves unsaid
    renames: Mapping[str, str] = field(default_factory=dict)  # parts of our tensor names to theirs

    def read_config(self, stored: Mapping[str, Any]) -> Config:
        values: dict[str, Any] = {ours: stored.get(theirs) for ours, theirs in self.fields.items()}
        values = {**self.implied, **{k: value for k, value in values.items() if value is not None}}
        values.setdefault("classifier_dropout", values.get("dropout", Config.dropout))
        activation = str(values.get("activation", "gelu"))
        values["activation"] = _ACTIVATIONS.get(activation, activation)
        return Config(**values)

    def write_config(self, config: Config) -> dict[str, Any]:
        stored = {theirs: getattr(config, ours) for ours, theirs in self.fields.items()}
        activation = {ours: theirs for theirs, ours in _ACTIVATIONS.items()}[config.activation]
        return {"model_type": self.model_type, **stored, self.fields["activation"]: activation}

    def our_name(self, name: str) -> str:
        name = name.removeprefix(f"{self.model_type}.")
        name = name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")
        for ours, theirs in self.renames.items():
            name = name.replace(theirs, ours)
        return name.replace("cls.predictions.decoder.bias", "cls.predictions.bias")

    def their_name(self, name: str) -> str:
        for ours, theirs in self.renames.items():
            name = name.replace(ours, theirs)
        in_body = re.match(r"(embeddings|encoder|transformer|pooler)\.", name)
        return f"{self.model_type}.{name}" if in_body else name


_SHARED = {"vocab_size": "vocab_size", "positions": "max_position_embeddings"}
BERT = Family(
    "bert",
    "Bert",
    _SHARED
    | {
        "hidden_size": "hidden_size",
        "layers": "num_hidden_layers",
        "heads": "num_attention_heads",
        "feed_forward_size": "intermediate_size",
        "segments": "type_vocab_size",
        "activation": "hidden_act",
        "norm_eps": "layer_norm_eps",
        "dropout": "hidden_dropout_prob",
        "attention_dropout": "attention_probs_dropout_prob",
        "classifier_dropout": "classifier_dropout",
    },
)
# DistilBERT is BERT without segments. Its pre_classifier is a pooler with a ReLU.
DISTILBERT = Family(
    "distilbert",
    "DistilBert",
    _SHARED
    | {
        "hidden_size": "dim",
        "layers": "n_layers",
        "heads": "n_heads",
        "feed_forward_size": "hidden_dim",
        "activation": "activation",
        "dropout": "dropout",
        "attention_dropout": "attention_dropout",
        "classifier_dropout": "seq_classif_dropout",
    },
    implied={"segments": 0, "pooler_activation": "relu", "layers": 6},
    renames={
        "encoder.layer": "transformer.layer",
        "attention.self.query": "attention.q_lin",
        "attention.self.key": "attention.k_lin",
        "attention.self.value": "attention.v_lin",
        "attention.output.dense": "attention.out_lin",
        "attention.output.LayerNorm": "sa_layer_norm",
        "intermediate.dense": "ffn.lin1",
        "output.dense": "ffn.lin2",
        "output.LayerNorm": "output_layer_norm",
        "pooler.dense": "pre_classifier",
        "cls.predictions.transform.dense": "vocab_transform",
        "cls.predictions.transform.LayerNorm": "vocab_layer_norm",
        "cls.predictions.bias": "vocab_projector.bias",
        "cls.predictions.decoder.weight": "vocab_projector.weight",
    },
)
_FAMILIES = {family.model_type: family for family in (BERT, DISTILBERT)}
# Settings that would change the answers, with the one value that minibert implements.
_REQUIRED = {
    "position_embedding_type": "absolute",
    "is_decoder": False,
    "tie_word_embeddings": True,
    "quantization_config": None,
}


def family_in(stored: Mapping[str, Any]) -> Family:
    """The family of a config.json. Google's oldest ones name none."""
    model_type = str(stored.get("model_type", "bert"))
    if model_type not in _FAMILIES:
        raise MinibertError(
            f"The architecture {model_type!r} is not supported; minibert reads {listed(_FAMILIES)}."
        )
    for key, value in _REQUIRED.items():
        if stored.get(key) not in (None, value):
            raise MinibertError(f"An architecture with {key}={stored[key]!r} is not supported.")
    return _FAMILIES[model_type]


def family_of(config: Config) -> Family:
    """The family under which transformers computes what this config does."""
    for family in _FAMILIES.values():
        same_segments = bool(config.segments) == ("segments" in family.fields)
        if same_segments and family.read_config(family.write_config(config)) == config:
            return family
    raise MinibertError(f"Neither BERT's nor DistilBERT's files can describe {config}.")
