"""The two small networks that pretraining puts on top of the last hidden state (section 3.1)."""

from typing import NamedTuple

from minibert.arrays import Array, Backward
from minibert.model.batch import Batch
from minibert.model.config import Config
from minibert.ops import Dense, Norm, layer_norm, linear, take_rows
from minibert.ops.feed_forward import ACTIVATIONS


class MaskedLMWeights(NamedTuple):
    transform: Dense  # H to H
    norm: Norm
    output: Dense  # H to V. Its matrix is the token embeddings again: both uses add into one .grad


class SentenceWeights(NamedTuple):
    pooler: Dense  # H to H
    output: Dense  # H to a score for each class


def masked_lm_head(
    hidden: Array, rows: Array, weights: MaskedLMWeights, config: Config
) -> tuple[Array, Backward]:
    """Task 1: score the whole vocabulary at each of the n rows whose token is to be guessed."""
    chosen, rows_backward = take_rows(hidden, rows)  # (n, H)
    projected, transform_backward = linear(chosen, *weights.transform)
    activated, activation_backward = ACTIVATIONS[config.activation](projected)
    normed, norm_backward = layer_norm(activated, *weights.norm)
    logits, output_backward = linear(normed, *weights.output)  # (n, V)

    def backward(dlogits: Array) -> Array:
        dactivated = norm_backward(output_backward(dlogits))
        return rows_backward(transform_backward(activation_backward(dactivated)))

    return logits, backward


def pooler(hidden: Array, batch: Batch, dense: Dense, config: Config) -> tuple[Array, Backward]:
    """One vector for each sequence: its [CLS] state through a linear layer and tanh."""
    first, first_backward = take_rows(hidden, batch.starts)  # (B, H)
    projected, linear_backward = linear(first, *dense)
    pooled, activation_backward = ACTIVATIONS[config.pooler_activation](projected)
    return pooled, lambda dpooled: first_backward(linear_backward(activation_backward(dpooled)))


def next_sentence_head(
    hidden: Array, batch: Batch, weights: SentenceWeights, config: Config
) -> tuple[Array, Backward]:
    """Task 2: does sentence B follow sentence A? One score for "yes", and one for "no"."""
    pooled, pooler_backward = pooler(hidden, batch, weights.pooler, config)
    logits, output_backward = linear(pooled, *weights.output)  # (B, 2)
    return logits, lambda dlogits: pooler_backward(output_backward(dlogits))
