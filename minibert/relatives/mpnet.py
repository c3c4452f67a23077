"""MPNet (Song et al., 2020): RoBERTa's layers, with T5's relative positions beside the absolute.

Its paper's objective joins BERT's masks to XLNet's orders. What people use is the encoder that came
of it, above all as a sentence model. Here it is pretrained on masks alone.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from minibert.architectures.architecture import Architecture, Shapes
from minibert.architectures.masked_lm import MaskedLMAlone
from minibert.architectures.model import Model
from minibert.architectures.other_attention import layer_with
from minibert.arrays import Array, Backward
from minibert.model.batch import Batch
from minibert.model.bert import BertWeights, States
from minibert.model.config import Config
from minibert.model.embeddings import embeddings
from minibert.model.encoder import LayerWeights, Run, encoder
from minibert.ops import linear
from minibert.ops.relative_attention import Distances, relative_attention
from minibert.relatives import roberta

DISTANCES, BUCKETS = "embeddings.distance_embeddings.weight", 32


class Weights(NamedTuple):
    berts: BertWeights
    distances: Distances  # one table for all the layers


def self_attention(
    distances: Distances, x: Array, layer: LayerWeights, run: Run
) -> tuple[Array, Backward]:
    config, noise = run.config, run.noise("attention", run.config.attention_dropout)
    scale = (config.hidden_size // config.heads) ** -0.5
    qkv, qkv_backward = linear(x, *layer.qkv)
    context, attention_backward = relative_attention(
        qkv, run.batch.lengths, config.heads, distances, noise, scale=scale
    )
    y, output_backward = linear(context, *layer.output)
    return y, lambda dy: qkv_backward(attention_backward(output_backward(dy)))


def mpnet(batch: Batch, weights: Weights, config: Config) -> States:
    x, embeddings_backward = embeddings(batch, weights.berts.embeddings, config)
    layer = partial(layer_with, partial(self_attention, weights.distances))
    states, encoder_backward = encoder(x, weights.berts.layers, Run(batch, config), layer)

    def backward(dstates: Mapping[int, Array]) -> None:
        embeddings_backward(encoder_backward(dstates))

    return states, backward


def shapes(config: Config) -> Shapes:
    return roberta.shapes(config) | {DISTANCES: (BUCKETS, config.heads)}


def weights(model: Model) -> Weights:
    return Weights(roberta.weights(model), Distances(model.parameters[DISTANCES]))


FILES = roberta.RobertaFiles(
    "mpnet",
    "MPNet",
    {ours: theirs for ours, theirs in roberta.FILES.keys.items() if ours != "segments"},
    implied={"segments": 0, "vocab_size": 30527},
    required={"relative_attention_num_buckets": BUCKETS},
    renames={
        **roberta.FILES.renames,
        DISTANCES: "encoder.relative_attention_bias.weight",
        "attention.self.query": "attention.attn.q",
        "attention.self.key": "attention.attn.k",
        "attention.self.value": "attention.attn.v",
        "attention.output.dense": "attention.attn.o",
        "attention.output.LayerNorm": "attention.LayerNorm",
    },
    reads_vocab_txt=False,
    reads_segments=False,
    aliases={"mpnet": "sentence-transformers/all-mpnet-base-v2"},
)
MPNET = Architecture(
    "MPNet",
    forward=mpnet,
    shapes=shapes,
    weights=weights,
    fit=lambda config: replace(config, segments=0, pooler_activation="tanh"),
    pretraining=MaskedLMAlone,
    files=(FILES,),
).register()
