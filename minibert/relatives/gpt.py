"""GPT and GPT-2 (Radford et al., 2018 and 2019): a Transformer that looks only to the left.

So every token can be a target, with no [MASK], and the model can write. The layout is GPT-2's:
a layer norm comes before each sub-layer instead of after it, and one more at the very top.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from minibert.architectures.architecture import Architecture, Shapes
from minibert.architectures.continuation import past_of
from minibert.architectures.file_format import FileFormat
from minibert.architectures.language_modelling import LanguageModelling
from minibert.architectures.model import Model
from minibert.architectures.quick_start import start_quickly
from minibert.architectures.tensors import (
    POSITIONS,
    TOKENS,
    dense_shapes,
    norm_shapes,
    sentence_shapes,
)
from minibert.arrays import Array, Backward
from minibert.model.batch import Batch
from minibert.model.bert import States
from minibert.model.config import Config
from minibert.model.encoder import LayerWeights, Run, encoder
from minibert.ops import attention, dropout, embedding, feed_forward, layer_norm, linear, take_rows
from minibert.ops.past import attention_to_past
from minibert.parameters import Parameter


class GptWeights(NamedTuple):
    tokens: Parameter  # (V, H)
    positions: Parameter  # (1024, H)
    layers: list[LayerWeights]


def causal_self_attention(x: Array, layer: LayerWeights, run: Run) -> tuple[Array, Backward]:
    """BERT's `self_attention`, but for one word: a token gathers from itself and those before."""
    noise = run.noise("attention", run.config.attention_dropout)
    qkv, qkv_backward = linear(x, *layer.qkv)
    if past := past_of(run):  # it is writing, and x is only the newest tokens
        return linear(
            attention_to_past(qkv, run.batch.lengths, run.config.heads, past), *layer.output
        )
    context, attention_backward = attention(
        qkv, run.batch.lengths, run.config.heads, noise, causal=True
    )
    y, output_backward = linear(context, *layer.output)
    return y, lambda dy: qkv_backward(attention_backward(output_backward(dy)))


def gpt_layer(x: Array, layer: LayerWeights, run: Run) -> tuple[Array, Backward]:
    """Each sub-layer reads a normalised copy of the stream, and adds its result to the stream."""
    rate, activation = run.config.dropout, run.config.activation
    normed, norm1_backward = layer_norm(x, *layer.norm1)
    attended, attention_backward = causal_self_attention(normed, layer, run)
    attended, dropout1_backward = dropout(attended, run.noise("attended", rate))
    h = x + attended
    normed, norm2_backward = layer_norm(h, *layer.norm2)
    fed, feed_forward_backward = feed_forward(normed, layer.expand, layer.contract, activation)
    fed, dropout2_backward = dropout(fed, run.noise("fed", rate))
    y = h + fed

    def backward(dy: Array) -> Array:
        dh = dy + norm2_backward(feed_forward_backward(dropout2_backward(dy)))
        return dh + norm1_backward(attention_backward(dropout1_backward(dh)))

    return y, backward


def gpt(batch: Batch, weights: GptWeights, config: Config) -> States:
    tokens, tokens_backward = embedding(batch.ids, weights.tokens)
    places, places_backward = embedding(batch.positions, weights.positions)
    x, dropout_backward = dropout(tokens + places, batch.token_noise("embeddings", config.dropout))
    states, encoder_backward = encoder(x, weights.layers, Run(batch, config), gpt_layer)

    def backward(dstates: Mapping[int, Array]) -> None:
        dsum = dropout_backward(encoder_backward(dstates))
        places_backward(dsum)
        tokens_backward(dsum)

    return states, backward


class NextToken(LanguageModelling):
    left_to_right = True

    @staticmethod
    def head_shapes(config: Config) -> Shapes:
        return {}  # the output layer is the token embeddings again

    @staticmethod
    def guess(model: Model, batch: Batch, rows: Array) -> tuple[Array, Backward[None]]:
        """Each token from the state of the one before it."""
        hidden, encoder_backward = model.encode(batch)
        before, rows_backward = take_rows(hidden, rows - 1)
        logits, tied_backward = linear(before, *model.dense(TOKENS.removesuffix(".weight")))
        return logits, lambda dlogits: encoder_backward(rows_backward(tied_backward(dlogits)))


def last_token_head(model: Model, hidden: Array, batch: Batch) -> tuple[Array, Backward]:
    """The first token has seen nothing but itself. Only the last has seen the whole text."""
    last, rows_backward = take_rows(hidden, batch.starts + batch.lengths - 1)
    logits, score_backward = linear(last, *model.dense("score"))
    return logits, lambda dlogits: rows_backward(score_backward(dlogits))


def shapes(config: Config) -> Shapes:
    h, f = config.hidden_size, config.feed_forward_size
    shapes: Shapes = {TOKENS: (config.vocab_size, h), POSITIONS: (config.positions, h)}
    for layer in (f"encoder.layer.{depth}" for depth in range(config.layers)):
        shapes |= norm_shapes(f"{layer}.attention.LayerNorm", h)
        shapes |= dense_shapes(f"{layer}.attention.qkv", h, 3 * h)
        shapes |= dense_shapes(f"{layer}.attention.output", h, h)
        shapes |= norm_shapes(f"{layer}.feed_forward.LayerNorm", h)
        shapes |= dense_shapes(f"{layer}.feed_forward.expand", h, f)
        shapes |= dense_shapes(f"{layer}.feed_forward.contract", f, h)
    return shapes


def weights(model: Model) -> GptWeights:
    layers = [
        LayerWeights(
            qkv=model.dense(f"{layer}.attention.qkv"),
            output=model.dense(f"{layer}.attention.output"),
            norm1=model.norm(f"{layer}.attention.LayerNorm"),
            expand=model.dense(f"{layer}.feed_forward.expand"),
            contract=model.dense(f"{layer}.feed_forward.contract"),
            norm2=model.norm(f"{layer}.feed_forward.LayerNorm"),
        )
        for layer in (f"encoder.layer.{depth}" for depth in range(model.config.layers))
    ]
    return GptWeights(model.parameters[TOKENS], model.parameters[POSITIONS], layers)


def head_shapes(config: Config, head: Shapes) -> Shapes:
    """One matrix stands for BERT's pooler and classifier."""
    berts = sentence_shapes(config, 1).keys()
    if not berts <= head.keys():
        return head
    others = {name: shape for name, shape in head.items() if name not in berts}
    return others | {"score.weight": head["classifier.weight"]}


def quick_start(model: Model) -> None:
    """No norm restores the stream, so the matrices that add to it stay small."""
    reading = (name for name in model.parameters if name.endswith(("qkv.weight", "expand.weight")))
    start_quickly(model, larger=[TOKENS, *reading])


class Gpt2Files(FileFormat):
    def read_config(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        h = stored.get("hidden_size", stored.get("n_embd"))
        if stored.get("n_inner") is None and isinstance(h, int):
            stored = {**stored, "n_inner": 4 * h}
        return super().read_config(stored)

    def write_config(self, config: Config) -> dict[str, Any]:
        return super().write_config(config) | {"embd_pdrop": config.dropout}


FILES = Gpt2Files(
    "gpt2",
    "GPT2",
    {
        "vocab_size": "vocab_size",
        "positions": "n_positions",
        "hidden_size": "n_embd",
        "layers": "n_layer",
        "heads": "n_head",
        "feed_forward_size": "n_inner",
        "activation": "activation_function",
        "norm_eps": "layer_norm_epsilon",
        "dropout": "resid_pdrop",
        "attention_dropout": "attn_pdrop",
        "classifier_dropout": "classifier_dropout",
    },
    implied={"segments": 0, "positions": 1024, "activation": "gelu_tanh", "norm_eps": 1e-5},
    required={"scale_attn_weights": True, "scale_attn_by_inverse_layer_idx": False}
    | {"is_causal": True},
    synonyms={
        "hidden_size": "n_embd",
        "max_position_embeddings": "n_positions",
        "num_attention_heads": "n_head",
        "num_hidden_layers": "n_layer",
    },
    renames={
        "embeddings.word_embeddings.": "wte.",
        "embeddings.position_embeddings.": "wpe.",
        "encoder.LayerNorm.": "ln_f.",
        "encoder.layer.": "h.",
        "attention.LayerNorm": "ln_1",
        "attention.qkv": "attn.c_attn",
        "attention.output": "attn.c_proj",
        "feed_forward.LayerNorm": "ln_2",
        "feed_forward.expand": "mlp.c_fc",
        "feed_forward.contract": "mlp.c_proj",
        "cls.predictions.decoder.weight": "lm_head.weight",
    },
    body="transformer",
    transposed=("qkv.weight", "attention.output.weight", "expand.weight", "contract.weight"),
    ignored=(".attn.bias", ".attn.masked_bias"),  # the causal masks
    classes={"choose": "ForSequenceClassification"},  # transformers has none for choices
    aliases={"gpt2": "openai-community/gpt2"},
)
GPT = Architecture(
    "GPT",
    forward=gpt,
    shapes=shapes,
    weights=weights,
    final_norm=True,
    fit=lambda config: replace(config, segments=0, pooler_activation="tanh"),
    quick_start=quick_start,
    sentence_head=last_token_head,
    head_shapes=head_shapes,
    pretraining=NextToken,
    files=(FILES,),
).register()
