"""BERT's tensors: their names in a checkpoint, their shapes, and their first values.

The functions that end in `_weights` nest a model's tensors as the textbook's functions take them.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from minibert.arrays import Array, Shape
from minibert.model.bert import BertWeights
from minibert.model.config import Config
from minibert.model.embeddings import EmbeddingWeights
from minibert.model.encoder import LayerWeights
from minibert.model.heads import MaskedLMWeights, SentenceWeights
from minibert.ops import Dense
from minibert.parameters import Parameter
from minibert.views import joined

if TYPE_CHECKING:
    from minibert.architectures.model import Model

TOKENS = "embeddings.word_embeddings.weight"
POSITIONS = "embeddings.position_embeddings.weight"
SEGMENTS = "embeddings.token_type_embeddings.weight"
QKV = ("attention.self.query", "attention.self.key", "attention.self.value")
FINAL_NORM = "encoder.LayerNorm"  # which a pre-norm model has, and BERT has not
TRANSFORM, TOKEN_BIAS = "cls.predictions.transform", "cls.predictions.bias"
POOLER, NEXT_SENTENCE = "pooler.dense", "cls.seq_relationship"
CLASSIFIER, SPAN = "classifier", "qa_outputs"
LAYER_MIX = "layer_mix.scores"


def dense_shapes(name: str, inputs: int, outputs: int) -> dict[str, Shape]:
    """The shapes of the linear layer that `model.dense(name)` will find."""
    return {f"{name}.weight": (outputs, inputs), f"{name}.bias": (outputs,)}


def norm_shapes(name: str, size: int) -> dict[str, Shape]:
    return {f"{name}.weight": (size,), f"{name}.bias": (size,)}


def bert_shapes(config: Config) -> dict[str, Shape]:
    """Everything below the heads."""
    h, f = config.hidden_size, config.feed_forward_size
    shapes: dict[str, Shape] = {TOKENS: (config.vocab_size, h), POSITIONS: (config.positions, h)}
    if config.segments:
        shapes[SEGMENTS] = (config.segments, h)
    shapes |= norm_shapes("embeddings.LayerNorm", h)
    for depth in range(config.layers):
        layer = f"encoder.layer.{depth}"
        shapes |= {f"{layer}.{name}.weight": (h, h) for name in QKV}
        shapes |= {f"{layer}.{name}.bias": (h,) for name in QKV}
        shapes |= dense_shapes(f"{layer}.attention.output.dense", h, h)
        shapes |= norm_shapes(f"{layer}.attention.output.LayerNorm", h)
        shapes |= dense_shapes(f"{layer}.intermediate.dense", h, f)
        shapes |= dense_shapes(f"{layer}.output.dense", f, h)
        shapes |= norm_shapes(f"{layer}.output.LayerNorm", h)
    return shapes


def bert_weights(model: Model) -> BertWeights:
    layers = [layer_weights(model, depth) for depth in range(model.config.layers)]
    return BertWeights(embedding_weights(model), layers)


def embedding_weights(model: Model) -> EmbeddingWeights:
    return EmbeddingWeights(
        tokens=model.parameters[TOKENS],
        positions=model.parameters[POSITIONS],
        segments=model.parameters.get(SEGMENTS),
        norm=model.norm("embeddings.LayerNorm"),
    )


def layer_weights(model: Model, depth: int) -> LayerWeights:
    layer = f"encoder.layer.{depth}"
    matrices, biases = zip(*(model.dense(f"{layer}.{name}") for name in QKV))
    has_biases = any(f"{layer}.{name}.bias" in model.parameters for name in QKV)
    matrix = joined(*matrices)
    return LayerWeights(
        qkv=Dense(matrix, joined(*biases) if has_biases else model._zero(matrix.shape[0])),
        output=model.dense(f"{layer}.attention.output.dense"),
        norm1=model.norm(f"{layer}.attention.output.LayerNorm"),
        expand=model.dense(f"{layer}.intermediate.dense"),
        contract=model.dense(f"{layer}.output.dense"),
        norm2=model.norm(f"{layer}.output.LayerNorm"),
    )


def without_bias(model: Model, weight: Parameter) -> Dense:
    """For a matrix that has no name of its own, being a view of others."""
    return Dense(weight, model._zero(weight.shape[0]))


def weights_of(model: Model) -> Any:
    """What its architecture's `forward` takes."""
    return model._weights


def masked_lm_shapes(config: Config) -> dict[str, Shape]:
    h = config.hidden_size
    transform = dense_shapes(f"{TRANSFORM}.dense", h, h) | norm_shapes(f"{TRANSFORM}.LayerNorm", h)
    return transform | {TOKEN_BIAS: (config.vocab_size,)}


def masked_lm_weights(model: Model) -> MaskedLMWeights:
    tied = Dense(model.parameters[TOKENS], model.parameters[TOKEN_BIAS])
    return MaskedLMWeights(
        model.dense(f"{TRANSFORM}.dense"), model.norm(f"{TRANSFORM}.LayerNorm"), tied
    )


def pooler_shapes(config: Config) -> dict[str, Shape]:
    return dense_shapes(POOLER, config.hidden_size, config.hidden_size)


def sentence_shapes(config: Config, outputs: int, name: str = CLASSIFIER) -> dict[str, Shape]:
    return pooler_shapes(config) | dense_shapes(name, config.hidden_size, outputs)


def sentence_weights(model: Model, name: str = CLASSIFIER) -> SentenceWeights:
    return SentenceWeights(model.dense(POOLER), model.dense(name))


def task_shapes(config: Config, task: str | None, labels: int) -> dict[str, Shape]:
    """BERT's head for one of the built-in tasks, and nothing for any other."""
    return {
        "classify": sentence_shapes(config, labels),
        "regress": sentence_shapes(config, 1),
        "choose": sentence_shapes(config, 1),
        "tag": dense_shapes(CLASSIFIER, config.hidden_size, labels),
        "qa": dense_shapes(SPAN, config.hidden_size, 2),
    }.get(task or "", {})


def first_value(name: str, shape: Shape, rng: np.random.Generator) -> Array:
    """Layer norms start as the identity, other vectors at zero, and matrices as small noise."""
    if name.endswith("LayerNorm.weight"):
        return np.ones(shape)
    if len(shape) == 1:
        return np.zeros(shape)
    return 0.02 * rng.standard_normal(shape, np.float32)
