"""ELMo (Peters et al., 2018): a left-to-right LSTM language model beside a right-to-left one.

The first half of a hidden state has seen only the left, and the second half only the right: unlike
BERT's, the two sides never meet inside the model. A frozen ELMo's features are `layer_mix`.
Tokens come from a table, as BERT's do, where the paper spells them with a character CNN.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from minibert.architectures import tensors
from minibert.architectures.architecture import Architecture, Shapes
from minibert.architectures.heads import mean_head
from minibert.architectures.language_modelling import LanguageModelling
from minibert.architectures.model import Model
from minibert.architectures.tensors import TOKENS, dense_shapes
from minibert.arrays import Array, Backward, Shape
from minibert.model.batch import Batch
from minibert.model.bert import States
from minibert.model.config import Config
from minibert.model.encoder import Run, encoder
from minibert.ops import dropout, embedding, linear, take_rows
from minibert.ops.lstm import LstmWeights, lstm
from minibert.parameters import Parameter

DIRECTIONS = ("rightward", "leftward")
TOKEN_BIAS = "lm_head.bias"


class ElmoWeights(NamedTuple):
    tokens: Parameter  # (V, H / 2)
    layers: list[list[LstmWeights]]  # L of them, with one for each direction


def elmo_layer(x: Array, layer: list[LstmWeights], run: Run) -> tuple[Array, Backward]:
    """An LSTM on each half of (N, H). The leftward one reads its sequences in a mirror."""
    lengths, positions = run.batch.lengths, run.batch.positions
    mirror = np.repeat(run.batch.starts + lengths - 1, lengths) - positions  # its own inverse
    dropped, dropout_backward = dropout(x, run.noise("lstm", run.config.dropout))
    first, second = np.split(dropped, 2, axis=1)
    rightward, rightward_backward = lstm(first, lengths, layer[0])
    leftward, leftward_backward = lstm(second[mirror], lengths, layer[1])
    y = np.concatenate([rightward, leftward[mirror]], axis=1)
    residual = run.depth > 0  # from the first layer to the second

    def backward(dy: Array) -> Array:
        drightward, dleftward = np.split(dy, 2, axis=1)
        halves = [rightward_backward(drightward), leftward_backward(dleftward[mirror])[mirror]]
        dx = dropout_backward(np.concatenate(halves, axis=1))
        return dx + dy if residual else dx

    return (x + y if residual else y), backward


def elmo(batch: Batch, weights: ElmoWeights, config: Config) -> States:
    tokens, lookup_backward = embedding(batch.ids, weights.tokens)  # (N, H / 2)
    x = np.concatenate([tokens, tokens], axis=1)
    states, encoder_backward = encoder(x, weights.layers, Run(batch, config), elmo_layer)

    def backward(dstates: Mapping[int, Array]) -> None:
        dfirst, dsecond = np.split(encoder_backward(dstates), 2, axis=1)
        lookup_backward(dfirst + dsecond)

    return states, backward


class BothWays(LanguageModelling):
    @staticmethod
    def head_shapes(config: Config) -> Shapes:
        return {TOKEN_BIAS: (config.vocab_size,)}

    @staticmethod
    def guess(model: Model, batch: Batch, rows: Array) -> tuple[Array, Backward[None]]:
        """Each token twice: from the state on its left, and from the state on its right."""
        hidden, encoder_backward = model.encode(batch)
        halves = hidden.reshape(2 * len(hidden), -1)  # row 2i is rightward, and 2i + 1 leftward
        beside = np.concatenate([2 * (rows - 1), 2 * (rows + 1) + 1])
        states, rows_backward = take_rows(halves, beside)
        tied = model.parameters[TOKENS], model.parameters[TOKEN_BIAS]
        logits, tied_backward = linear(states, *tied)

        def backward(dlogits: Array) -> None:
            encoder_backward(rows_backward(tied_backward(dlogits)).reshape(hidden.shape))

        return logits, backward


def shapes(config: Config) -> Shapes:
    h = config.hidden_size // 2
    shapes: Shapes = {TOKENS: (config.vocab_size, h)}
    for name in (name for depth in range(config.layers) for name in _lstm_names(depth)):
        shapes |= dense_shapes(f"{name}.input", h, 4 * h) | {f"{name}.recurrent": (4 * h, h)}
    return shapes


def weights(model: Model) -> ElmoWeights:
    def one(name: str) -> LstmWeights:
        return LstmWeights(model.dense(f"{name}.input"), model.parameters[f"{name}.recurrent"])

    layers = [[*map(one, _lstm_names(depth))] for depth in range(model.config.layers)]
    return ElmoWeights(model.parameters[TOKENS], layers)


def fit(config: Config) -> Config:
    """Each direction gets the hidden size asked for, so the states are twice as wide."""
    h = 2 * config.hidden_size
    return replace(config, hidden_size=h, heads=1, feed_forward_size=1, segments=0)


def first_value(name: str, shape: Shape, rng: np.random.Generator) -> Array:
    """With no layer norms to restore the scale, each matrix must keep it."""
    if len(shape) == 2 and name.startswith(("embeddings.", "encoder.")):
        return rng.standard_normal(shape) / math.sqrt(shape[1])
    return tensors.first_value(name, shape, rng)


def _lstm_names(depth: int) -> list[str]:
    return [f"encoder.layer.{depth}.{direction}" for direction in DIRECTIONS]


ELMO = Architecture(
    "ELMo",
    forward=elmo,
    shapes=shapes,
    weights=weights,
    fit=fit,
    first_value=first_value,
    quick_start=None,
    sentence_head=mean_head,
    pretraining=BothWays,
    rate_factor=10,
).register()
