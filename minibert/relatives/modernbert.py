"""ModernBERT (Warner et al., 2024): BERT, with what language models have learned since.

Positions are rotations inside attention, so there is no table of them. Only every third layer
attends to the whole text, and the others to a window. A layer norm comes before each sub-layer, the
feed-forward units are gated, and nothing below the heads has a bias.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from minibert import ops
from minibert.architectures import heads, tensors
from minibert.architectures.architecture import Architecture, Shapes
from minibert.architectures.masked_lm import MaskedLMAlone
from minibert.architectures.model import Model
from minibert.architectures.tensors import CLASSIFIER, POOLER, SPAN, TOKEN_BIAS, TOKENS, TRANSFORM
from minibert.arrays import Array, Backward
from minibert.messages import MinibertError
from minibert.model.batch import Batch
from minibert.model.bert import States
from minibert.model.config import Config
from minibert.model.encoder import Run, encoder
from minibert.ops.mean_rows import mean_rows
from minibert.parameters import Parameter
from minibert.relatives.modernbert_files import FILES, GLOBAL_BASE


@dataclass(frozen=True, kw_only=True)
class ModernBertConfig(Config):
    global_every: int = 3  # layers 0, 3, 6, ... see the whole text
    window: int = 128  # the others see half of this many tokens on either side
    global_base: float = GLOBAL_BASE  # of the rotations: the larger, the slower the slowest turn
    local_base: float = 10_000.0
    pooling: str = "mean"  # or "cls"
    embedding_dropout: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.hidden_size // self.heads % 2:
            raise MinibertError("Rotary positions turn pairs of features; give heads an even size.")
        if self.pooling not in ("mean", "cls"):
            raise MinibertError(f"ModernBERT pools by 'mean' or 'cls', not by {self.pooling!r}.")
        for name in "global_every", "window", "global_base", "local_base":
            if getattr(self, name) < 1:
                raise MinibertError(f"The model's {name} must be at least 1.")


class Layer(NamedTuple):
    norm1: ops.Norm | None  # the first layer has none: the embeddings were just normalised
    qkv: ops.Dense  # H to 3H
    output: ops.Dense  # H to H
    norm2: ops.Norm
    expand: ops.Dense  # H to 2F: each unit and its gate
    contract: ops.Dense  # F to H


class Weights(NamedTuple):
    tokens: Parameter  # (V, H)
    norm: ops.Norm
    layers: list[Layer]


def modernbert(
    batch: Batch,
    weights: Weights,
    config: ModernBertConfig,
    layer_function: Callable[[Array, Layer, Run], tuple[Array, Backward]] | None = None,
) -> States:
    """As with `encoder`, a variant may pass its own `layer_function`."""
    layer_function = layer_function or modernbert_layer
    tokens, lookup_backward = ops.embedding(batch.ids, weights.tokens)
    normed, norm_backward = ops.layer_norm(tokens, *weights.norm)
    noise = batch.token_noise("embeddings", config.embedding_dropout)
    x, dropout_backward = ops.dropout(normed, noise)
    states, encoder_backward = encoder(x, weights.layers, Run(batch, config), layer_function)

    def backward(dstates: Mapping[int, Array]) -> None:
        lookup_backward(norm_backward(dropout_backward(encoder_backward(dstates))))

    return states, backward


def modernbert_layer(x: Array, layer: Layer, run: Run) -> tuple[Array, Backward]:
    """Each sub-layer reads a normalised copy of the stream, and adds its result to the stream."""
    normed, norm1_backward = ops.layer_norm(x, *layer.norm1) if layer.norm1 else (x, lambda dy: dy)
    attended, attention_backward = rotary_attention(normed, layer, run)
    h = x + attended
    normed, norm2_backward = ops.layer_norm(h, *layer.norm2)
    fed, feed_forward_backward = gated_feed_forward(normed, layer, run)

    def backward(dy: Array) -> Array:
        dh = dy + norm2_backward(feed_forward_backward(dy))
        return dh + norm1_backward(attention_backward(dh))

    return h + fed, backward


def rotary_attention(x: Array, layer: Layer, run: Run) -> tuple[Array, Backward]:
    batch, config = run.batch, run.config
    assert isinstance(config, ModernBertConfig)
    noise = run.noise("attention", config.attention_dropout)
    is_global = run.depth % config.global_every == 0
    base = config.global_base if is_global else config.local_base
    qkv, qkv_backward = ops.linear(x, *layer.qkv)
    turned, rotary_backward = ops.rotary(qkv, batch.positions, config.heads, base)
    context, attention_backward = (
        ops.attention(turned, batch.lengths, config.heads, noise)
        if is_global
        else ops.local_attention(turned, batch.lengths, config.heads, config.window // 2, noise)
    )
    mixed, output_backward = ops.linear(context, *layer.output)
    y, dropout_backward = ops.dropout(mixed, run.noise("attended", config.attention_dropout))

    def backward(dy: Array) -> Array:
        dcontext = output_backward(dropout_backward(dy))
        return qkv_backward(rotary_backward(attention_backward(dcontext)))

    return y, backward


def gated_feed_forward(x: Array, layer: Layer, run: Run) -> tuple[Array, Backward]:
    wide, expand_backward = ops.linear(x, *layer.expand)  # (N, 2F)
    units, geglu_backward = ops.geglu(wide)  # (N, F)
    dropped, dropout_backward = ops.dropout(units, run.noise("units", run.config.dropout))
    y, contract_backward = ops.linear(dropped, *layer.contract)
    return y, lambda dy: expand_backward(geglu_backward(dropout_backward(contract_backward(dy))))


def transform(model: Model, x: Array) -> tuple[Array, Backward]:
    """The start of the masked-LM head. Here it starts every head, and so comes pretrained."""
    projected, linear_backward = ops.linear(x, *model.dense(f"{TRANSFORM}.dense"))
    activated, gelu_backward = ops.gelu(projected)
    y, norm_backward = ops.layer_norm(activated, *model.norm(f"{TRANSFORM}.LayerNorm"))
    return y, lambda dy: linear_backward(gelu_backward(norm_backward(dy)))


def sentence_head(model: Model, hidden: Array, batch: Batch) -> tuple[Array, Backward]:
    assert isinstance(model.config, ModernBertConfig)
    by_mean = model.config.pooling == "mean"
    pooled, pool_backward = (
        mean_rows(hidden, batch.lengths) if by_mean else ops.take_rows(hidden, batch.starts)
    )
    features, transform_backward = transform(model, pooled)  # (B, H)
    noise = batch.sequence_noise("classifier", model.config.classifier_dropout)
    dropped, dropout_backward = ops.dropout(features, noise)
    logits, output_backward = ops.linear(dropped, *model.dense(CLASSIFIER))

    def backward(dlogits: Array) -> Array:
        return pool_backward(transform_backward(dropout_backward(output_backward(dlogits))))

    return logits, backward


def token_head(model: Model, hidden: Array, batch: Batch) -> tuple[Array, Backward]:
    """For tags, and with two outputs for the start and the end of an answer."""
    features, transform_backward = transform(model, hidden)
    logits, head_backward = heads.token_head(model, features, batch)
    return logits, lambda dlogits: transform_backward(head_backward(dlogits))


def shapes(config: ModernBertConfig) -> Shapes:
    h, f = config.hidden_size, config.feed_forward_size
    shapes: Shapes = {TOKENS: (config.vocab_size, h), "embeddings.LayerNorm.weight": (h,)}
    for depth in range(config.layers):
        layer = f"encoder.layer.{depth}"
        shapes |= {f"{layer}.attention.LayerNorm.weight": (h,)} if depth else {}
        shapes[f"{layer}.attention.qkv.weight"] = (3 * h, h)
        shapes[f"{layer}.attention.output.weight"] = (h, h)
        shapes[f"{layer}.feed_forward.LayerNorm.weight"] = (h,)
        shapes[f"{layer}.feed_forward.expand.weight"] = (2 * f, h)
        shapes[f"{layer}.feed_forward.contract.weight"] = (h, f)
    return shapes | {f"{tensors.FINAL_NORM}.weight": (h,)}


def weights(model: Model) -> Weights:
    layers = [
        Layer(
            norm1=model.norm(f"encoder.layer.{depth}.attention.LayerNorm") if depth else None,
            qkv=model.dense(f"encoder.layer.{depth}.attention.qkv"),
            output=model.dense(f"encoder.layer.{depth}.attention.output"),
            norm2=model.norm(f"encoder.layer.{depth}.feed_forward.LayerNorm"),
            expand=model.dense(f"encoder.layer.{depth}.feed_forward.expand"),
            contract=model.dense(f"encoder.layer.{depth}.feed_forward.contract"),
        )
        for depth in range(model.config.layers)
    ]
    return Weights(model.parameters[TOKENS], model.norm("embeddings.LayerNorm"), layers)


def head_shapes(config: ModernBertConfig, head: Shapes) -> Shapes:
    """The transform, without biases, goes under each of BERT's heads, and replaces the pooler."""
    is_paired = f"{tensors.NEXT_SENTENCE}.weight" in head  # that task, if asked for, is BERT's
    own = {
        name.replace(SPAN, CLASSIFIER): shape
        for name, shape in head.items()
        if not name.startswith(TRANSFORM if is_paired else (POOLER, TRANSFORM))
    }
    if TOKEN_BIAS not in own and f"{CLASSIFIER}.weight" not in own:
        return head  # which is the user's own
    h = config.hidden_size
    return {f"{TRANSFORM}.dense.weight": (h, h), f"{TRANSFORM}.LayerNorm.weight": (h,)} | own


def fit(config: ModernBertConfig) -> ModernBertConfig:
    """Three matrices with two thirds of the units have as many weights as BERT's two."""
    return replace(
        config,
        feed_forward_size=math.ceil(2 * config.feed_forward_size / 3),
        window=min(128, max(config.positions // 4 * 2, 2)),
        segments=0,
        activation="gelu",
        pooler_activation="gelu",
        norm_eps=1e-5,
        embedding_dropout=config.dropout,
    )


MODERNBERT = Architecture(
    "ModernBERT",
    forward=modernbert,
    shapes=shapes,
    weights=weights,
    final_norm=True,
    config=ModernBertConfig,
    fit=fit,
    quick_start=None,
    sentence_head=sentence_head,
    token_head=token_head,
    span_head=token_head,
    head_shapes=head_shapes,
    kept_head=TRANSFORM,
    pretraining=MaskedLMAlone,
    files=(FILES,),
).register()
