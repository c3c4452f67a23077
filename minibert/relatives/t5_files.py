"""T5's settings, and what its checkpoints call things."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from minibert.architectures.file_format import FileFormat
from minibert.architectures.tensors import TOKENS
from minibert.messages import MinibertError
from minibert.model.config import Config

DISTANCES = {"encoder": "embeddings.distances.weight", "decoder": "decoder.distances.weight"}
OUTPUT = "decoder.output.weight"


@dataclass(frozen=True, kw_only=True)
class T5Config(Config):
    head_size: int = 64  # D, which need not be H / A
    decoder_layers: int = 12
    buckets: int = 32  # of distances
    farthest: int = 128  # the distance from which they all share a bucket
    gated: bool = False  # the feed-forward units, as in T5 1.1 and Flan-T5
    tied: bool = True  # is the output layer the token embeddings, scaled? In those two it is not
    start_id: int = 0  # the decoder's first input

    def __post_init__(self) -> None:
        super().__post_init__()
        ranges = {"decoder_layers": (0, 1000), "buckets": (4, 10**4)}
        ranges |= {"farthest": (self.buckets // 2 + 1, 10**7), "start_id": (0, self.vocab_size - 1)}
        for name, (least, most) in ranges.items():
            if not (isinstance(value := getattr(self, name), int) and least <= value <= most):
                raise MinibertError(
                    f"The model's {name} must be a whole number from {least} to {most:,}, not "
                    f"{value!r}."
                )


class T5Files(FileFormat):
    """Its files call a layer a block, and a sub-layer a layer."""

    def read_config(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        kind = str(stored.get("feed_forward_proj", "relu"))
        unsaid = {
            "dense_act_fn": "gelu_new" if kind == "gated-gelu" else kind.removeprefix("gated-"),
            "is_gated_act": kind.startswith("gated-"),
            "scale_decoder_outputs": stored.get("tie_word_embeddings") is not False,
            "num_decoder_layers": stored.get("num_layers", 6),
            "attention_dropout_rate": stored.get("dropout_rate"),
        }
        said = {key: x for key, x in stored.items() if x is not None}
        return super().read_config(unsaid | said | {"tie_word_embeddings": None})

    def write_config(self, config: Config) -> dict[str, Any]:
        stored = super().write_config(config)
        kind = "gated-" * stored["is_gated_act"] + stored["dense_act_fn"]
        stored["feed_forward_proj"] = kind.replace("gated-gelu_new", "gated-gelu")
        return stored | {"tie_word_embeddings": stored["scale_decoder_outputs"]}

    def our_name(self, name: str) -> str:
        return re.sub(r"\.block\.(\d+)\.layer\.", r".layer.\1.", super().our_name(name))

    def their_name(self, name: str, task: str | None = None) -> str:
        if name.startswith("heads."):
            return name
        name = super().their_name(re.sub(r"\.layer\.(\d+)\.", r".block.\1.layer.", name))
        return name if task == "tag" else name.removeprefix(f"{self.body}.")


FILES = T5Files(
    "t5",
    "T5",
    {
        "vocab_size": "vocab_size",
        "positions": "n_positions",
        "hidden_size": "d_model",
        "layers": "num_layers",
        "heads": "num_heads",
        "feed_forward_size": "d_ff",
        "activation": "dense_act_fn",
        "norm_eps": "layer_norm_epsilon",
        "dropout": "dropout_rate",
        "attention_dropout": "attention_dropout_rate",  # which transformers does not tell apart
        "classifier_dropout": "classifier_dropout",
        "head_size": "d_kv",
        "decoder_layers": "num_decoder_layers",
        "buckets": "relative_attention_num_buckets",
        "farthest": "relative_attention_max_distance",
        "gated": "is_gated_act",
        "tied": "scale_decoder_outputs",
        "start_id": "decoder_start_token_id",
    },
    implied={"vocab_size": 32128, "hidden_size": 512, "layers": 6, "heads": 8, "segments": 0}
    | {"feed_forward_size": 2048, "norm_eps": 1e-6},
    synonyms={
        "hidden_size": "d_model",
        "num_attention_heads": "num_heads",
        "num_hidden_layers": "num_layers",
    },
    renames={
        TOKENS: "shared.weight",
        OUTPUT: "lm_head.weight",
        **{
            ours: f"{side}.block.0.layer.0.SelfAttention.relative_attention_bias.weight"
            for side, ours in DISTANCES.items()
        },
        "encoder.LayerNorm": "encoder.final_layer_norm",
        "decoder.LayerNorm": "decoder.final_layer_norm",
        "LayerNorm": "layer_norm",
    },
    body="transformer",
    ignored=("embed_tokens.weight", "EncDecAttention.relative_attention_bias.weight"),
    # transformers' own heads for these four need the decoder. Ours are saved beside the encoder.
    classes=dict.fromkeys(["classify", "regress", "choose", "qa"], "EncoderModel")
    | dict.fromkeys(["pretrain", "seq2seq"], "ForConditionalGeneration"),
    reads_vocab_txt=False,
    aliases={"t5": "google-t5/t5-small", "flan-t5": "google/flan-t5-small"},
)
