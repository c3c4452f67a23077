"""What ModernBERT's checkpoints call things."""

from collections.abc import Mapping
from typing import Any

from minibert.architectures.file_format import FileFormat
from minibert.messages import MinibertError

GLOBAL_BASE = 160_000.0  # where a file does not say


class ModernBertFiles(FileFormat):
    """transformers 5 writes two of the settings in another form. It reads the older form too."""

    def read_config(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        values = super().read_config(stored)
        if stored.get("local_rope_theta", 1) is None:  # which stands for the global one
            values["local_base"] = values.get("global_base", GLOBAL_BASE)
        if isinstance(stored.get("sliding_window"), int):  # on either side
            values["window"] = 2 * stored["sliding_window"]
        bases = {"full_attention": "global_base", "sliding_attention": "local_base"}
        rotations = stored.get("rope_parameters") or {}
        for kind in rotations if isinstance(rotations, dict) else [""]:
            rotation = rotations[kind] if kind in bases else None
            if not isinstance(rotation, dict) or any(
                value != "default" for key, value in rotation.items() if key != "rope_theta"
            ):
                raise MinibertError(
                    f"rope_parameters={rotations!r} is not supported; choose another model."
                )
            values |= {bases[kind]: rotation["rope_theta"]} if "rope_theta" in rotation else {}
        if isinstance(kinds := stored.get("layer_types"), list) and kinds:
            is_global = [kind == "full_attention" for kind in kinds]
            values["global_every"] = every = [*is_global, True].index(True, 1)
            if is_global != [depth % every == 0 for depth in range(len(kinds))]:
                raise MinibertError("layer_types must make every nth layer global, from the first.")
        return values | {"classifier_dropout": stored.get("classifier_dropout", 0.0)}


FILES = ModernBertFiles(
    "modernbert",
    "ModernBert",
    {
        "vocab_size": "vocab_size",
        "positions": "max_position_embeddings",
        "hidden_size": "hidden_size",
        "layers": "num_hidden_layers",
        "heads": "num_attention_heads",
        "feed_forward_size": "intermediate_size",
        "activation": "hidden_activation",
        "norm_eps": "norm_eps",
        "dropout": "mlp_dropout",
        "attention_dropout": "attention_dropout",
        "classifier_dropout": "classifier_dropout",
        "embedding_dropout": "embedding_dropout",
        "global_every": "global_attn_every_n_layers",
        "window": "local_attention",
        "global_base": "global_rope_theta",
        "local_base": "local_rope_theta",
        "pooling": "classifier_pooling",
    },
    implied={"segments": 0, "pooler_activation": "gelu", "pooling": "cls", "norm_eps": 1e-5}
    | {"positions": 8192, "dropout": 0.0, "attention_dropout": 0.0},
    required={"hidden_activation": "gelu", "classifier_activation": "gelu", "decoder_bias": True}
    | dict.fromkeys(["attention_bias", "mlp_bias", "norm_bias", "classifier_bias"], False)
    | {"rope_scaling": None},
    renames={
        "embeddings.word_embeddings": "embeddings.tok_embeddings",
        "embeddings.LayerNorm": "embeddings.norm",
        "encoder.LayerNorm": "final_norm",
        "encoder.layer.": "layers.",
        "attention.LayerNorm": "attn_norm",
        "attention.qkv": "attn.Wqkv",
        "attention.output": "attn.Wo",
        "feed_forward.LayerNorm": "mlp_norm",
        "feed_forward.expand": "mlp.Wi",
        "feed_forward.contract": "mlp.Wo",
        "cls.predictions.transform.dense": "head.dense",
        "cls.predictions.transform.LayerNorm": "head.norm",
        "cls.predictions.bias": "decoder.bias",
        "cls.predictions.decoder.weight": "decoder.weight",
    },
    body="model",
    reads_vocab_txt=False,
    aliases={"modernbert": "answerdotai/ModernBERT-base"},
)
