"""A class for a sentence or a pair (section 4.1): sentiment, paraphrase, entailment."""

import numpy as np

from minibert.arrays import Array, Backward, LossBackward
from minibert.model.batch import Batch
from minibert.model.config import Config
from minibert.model.heads import SentenceWeights, pooler
from minibert.ops import cross_entropy, dropout, linear, sigmoid_cross_entropy


def sentence_head(
    hidden: Array, batch: Batch, weights: SentenceWeights, config: Config
) -> tuple[Array, Backward]:
    """C W^T: a score for each class, from the pooled [CLS] state."""
    noise = batch.sequence_noise("classifier", config.classifier_dropout)
    pooled, pooler_backward = pooler(hidden, batch, weights.pooler, config)  # (B, H)
    dropped, dropout_backward = dropout(pooled, noise)
    logits, output_backward = linear(dropped, *weights.output)  # (B, classes)

    def backward(dlogits: Array) -> Array:
        return pooler_backward(dropout_backward(output_backward(dlogits)))

    return logits, backward


def classification_loss(logits: Array, classes: Array, count: int) -> tuple[Array, LossBackward]:
    """-log softmax(C W^T), at each of the B right classes."""
    return cross_entropy(logits, classes, count)


def multi_label_loss(logits: Array, applies: Array, count: int) -> tuple[Array, LossBackward]:
    """If a text may have several labels, each is a yes or no of its own: a sigmoid, no softmax."""
    return sigmoid_cross_entropy(logits, applies, count)  # both are (B, classes)


def yes_or_no(logits: Array) -> tuple[Array, Backward]:
    """A sigmoid is the softmax of its logit and a zero. From (B, classes) to a row for each."""
    scores = np.stack([logits, np.zeros_like(logits)]).reshape(2, -1).T
    return scores, lambda dscores: dscores[:, 0].reshape(logits.shape)
