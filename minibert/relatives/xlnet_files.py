"""What XLNet's checkpoints call things."""

from collections.abc import Mapping
from typing import Any

from minibert.architectures.file_format import FileFormat
from minibert.architectures.tensors import TOKEN_BIAS, TOKENS

QUERY = "embeddings.query"  # the vector from which every query stream starts


class XlnetFiles(FileFormat):
    """A classifier of whole texts has another name than one of tokens."""

    def read_config(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        return super().read_config({"attention_dropout": stored.get("dropout"), **stored})

    def our_name(self, name: str) -> str:
        return super().our_name(name.replace("logits_proj.", "classifier."))

    def their_name(self, name: str, task: str | None = None) -> str:
        if task in ("classify", "regress", "choose") and name.startswith("classifier."):
            return name.replace("classifier.", "logits_proj.")
        return super().their_name(name)


FILES = XlnetFiles(
    "xlnet",
    "XLNet",
    {
        "vocab_size": "vocab_size",
        "positions": "n_positions",  # transformers has no limit, and no use for this
        "hidden_size": "d_model",
        "layers": "n_layer",
        "heads": "n_head",
        "feed_forward_size": "d_inner",
        "activation": "ff_activation",
        "norm_eps": "layer_norm_eps",
        "dropout": "dropout",
        "attention_dropout": "attention_dropout",  # nor does it tell these two apart
        "classifier_dropout": "summary_last_dropout",
    },
    implied={"vocab_size": 32000, "hidden_size": 1024, "layers": 24, "heads": 16}
    | {"feed_forward_size": 4096},
    required={"attn_type": "bi", "bi_data": False, "clamp_len": -1}
    | {"summary_type": "last", "summary_use_proj": True, "summary_activation": "tanh"},
    synonyms={
        "n_token": "vocab_size",
        "hidden_size": "d_model",
        "num_attention_heads": "n_head",
        "num_hidden_layers": "n_layer",
    },
    renames={
        TOKENS: "word_embedding.weight",
        QUERY: "mask_emb",
        "encoder.layer.": "layer.",
        "LayerNorm": "layer_norm",
        "pooler.dense": "sequence_summary.summary",
        TOKEN_BIAS: "lm_loss.bias",
        "cls.predictions.decoder.weight": "lm_loss.weight",
    },
    body="transformer",
    classes={"pretrain": "LMHeadModel", "qa": "ForQuestionAnsweringSimple"},
    reads_vocab_txt=False,
)
