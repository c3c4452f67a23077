"""ALBERT (Lan et al., 2020): BERT with a ninth of the parameters, and all of the arithmetic.

Every layer is the same layer, the embeddings are narrow, and the task on pairs is a harder one.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from minibert.architectures import tensors
from minibert.architectures.architecture import Architecture, Shapes
from minibert.architectures.bert_files import BERT_FILES
from minibert.architectures.file_format import FileFormat
from minibert.architectures.masked_lm import MaskedLM
from minibert.architectures.model import Model
from minibert.architectures.tensors import TOKEN_BIAS, TRANSFORM, bert_shapes, dense_shapes
from minibert.arrays import Array
from minibert.model.batch import Batch
from minibert.model.bert import States
from minibert.model.config import Config
from minibert.model.embeddings import EmbeddingWeights, embeddings
from minibert.model.encoder import LayerWeights, Run, encoder
from minibert.ops import Dense, linear
from minibert.pretraining.pairs import IS_NEXT, NOT_NEXT, halves

PROJECTION = "embeddings.projection"


@dataclass(frozen=True, kw_only=True)
class AlbertConfig(Config):
    embedding_size: int = 128  # E


class AlbertWeights(NamedTuple):
    embeddings: EmbeddingWeights  # E wide
    projection: Dense  # E to H
    layer: LayerWeights  # the only one


def albert(batch: Batch, weights: AlbertWeights, config: AlbertConfig) -> States:
    narrow, embeddings_backward = embeddings(batch, weights.embeddings, config)  # (N, E)
    x, projection_backward = linear(narrow, *weights.projection)  # (N, H)
    # Sharing needs no backward of its own: each of the L uses adds into the same `.grad`.
    states, encoder_backward = encoder(x, [weights.layer] * config.layers, Run(batch, config))

    def backward(dstates: Mapping[int, Array]) -> None:
        embeddings_backward(projection_backward(encoder_backward(dstates)))

    return states, backward


class SentenceOrder(MaskedLM):
    """Both halves of a pair are true, and half of the pairs are swapped.

    The topic gives away a sentence from another document. It says nothing about the order.
    """

    pair_task, pairs_mix_documents = "sentence_order", False

    def pair(self, index: int, rng: np.random.Generator) -> tuple[Array, Array, int]:
        a, b = halves(self.corpus.passage(index), rng)
        return (a, b, IS_NEXT) if rng.random() < 0.5 else (b, a, NOT_NEXT)


def shapes(config: AlbertConfig) -> Shapes:
    """V x E + E x H numbers stand for V x H, and one layer for L."""
    e = config.embedding_size
    narrow = bert_shapes(replace(config, hidden_size=e, heads=1, layers=0))
    wide = bert_shapes(replace(config, layers=1))
    layer = {name: shape for name, shape in wide.items() if name not in narrow}
    return narrow | dense_shapes(PROJECTION, e, config.hidden_size) | layer


def weights(model: Model) -> AlbertWeights:
    layer = tensors.layer_weights(model, 0)
    return AlbertWeights(tensors.embedding_weights(model), model.dense(PROJECTION), layer)


def head_shapes(config: AlbertConfig, head: Shapes) -> Shapes:
    """The masked-LM head ends in the token embeddings, so it must narrow to E first."""
    if TOKEN_BIAS not in head:
        return head
    narrowing = dense_shapes(f"{TRANSFORM}.dense", config.hidden_size, config.embedding_size)
    return head | narrowing | tensors.norm_shapes(f"{TRANSFORM}.LayerNorm", config.embedding_size)


_LAYER = "encoder.albert_layer_groups.0.albert_layers.0"
FILES = FileFormat(
    "albert",
    "Albert",
    {
        **BERT_FILES.keys,
        "embedding_size": "embedding_size",
        "classifier_dropout": "classifier_dropout_prob",
    },
    implied={"activation": "gelu_tanh", "vocab_size": 30000, "hidden_size": 4096, "heads": 64}
    | {"feed_forward_size": 16384},
    required={"num_hidden_groups": 1, "inner_group_num": 1},
    renames={
        "embeddings.projection": "encoder.embedding_hidden_mapping_in",
        **{
            f"encoder.layer.0.{ours}.": f"{_LAYER}.{theirs}."
            for ours, theirs in {
                "attention.self.query": "attention.query",
                "attention.self.key": "attention.key",
                "attention.self.value": "attention.value",
                "attention.output.dense": "attention.dense",
                "attention.output.LayerNorm": "attention.LayerNorm",
                "intermediate.dense": "ffn",
                "output.dense": "ffn_output",
                "output.LayerNorm": "full_layer_layer_norm",
            }.items()
        },
        "pooler.dense.": "pooler.",
        "cls.predictions.transform.dense": "predictions.dense",
        "cls.predictions.transform.LayerNorm": "predictions.LayerNorm",
        "cls.predictions.bias": "predictions.bias",
        "cls.predictions.decoder": "predictions.decoder",
        "cls.seq_relationship": "sop_classifier.classifier",
    },
    aliases={"albert": "albert/albert-base-v2"},
)
ALBERT = Architecture(
    "ALBERT",
    forward=albert,
    shapes=shapes,
    weights=weights,
    config=AlbertConfig,
    fit=lambda config: replace(config, embedding_size=min(128, max(config.hidden_size // 2, 1))),
    head_shapes=head_shapes,
    pretraining=SentenceOrder,
    files=(FILES,),
).register()
