"""What pretraining minimises (section 3.1 and appendix A.2): the sum of two mean losses."""

from collections.abc import Callable
from typing import NamedTuple

from minibert.arrays import Array, Backward, LossBackward
from minibert.model.batch import Batch
from minibert.model.config import Config
from minibert.model.heads import (
    MaskedLMWeights,
    SentenceWeights,
    masked_lm_head,
    next_sentence_head,
)
from minibert.ops import cross_entropy
from minibert.swapping import watchable


class Targets(NamedTuple):
    """The right answers for a batch. A step may be several batches, so its counts come along."""

    rows: Array  # (n,) the tokens to guess: each sequence's start plus its chosen positions
    originals: Array  # (n,) their ids, before they were hidden
    pair_labels: Array  # (B,) IS_NEXT or NOT_NEXT
    step_masks: int  # n, summed over the step's batches
    step_pairs: int  # and B


class Heads(NamedTuple):
    masked_lm: MaskedLMWeights
    next_sentence: SentenceWeights | None  # None leaves out that task, as later models did


@watchable
def masked_lm_loss(
    hidden: Array, targets: Targets, weights: MaskedLMWeights, config: Config
) -> tuple[Array, LossBackward]:
    """Task 1: the mean cross-entropy of the guesses at the chosen tokens. No other token counts."""
    logits, head_backward = masked_lm_head(hidden, targets.rows, weights, config)  # (n, V)
    loss, loss_backward = cross_entropy(logits, targets.originals, targets.step_masks)
    return loss, lambda dloss: head_backward(loss_backward(dloss))


def next_sentence_loss(
    hidden: Array, batch: Batch, targets: Targets, weights: SentenceWeights, config: Config
) -> tuple[Array, LossBackward]:
    """Task 2: the mean cross-entropy of the guesses at whether B follows A."""
    logits, head_backward = next_sentence_head(hidden, batch, weights, config)  # (B, 2)
    loss, loss_backward = cross_entropy(logits, targets.pair_labels, targets.step_pairs)
    return loss, lambda dloss: head_backward(loss_backward(dloss))


def pretraining_loss(
    encode: Callable[[Batch], tuple[Array, Backward[None]]],
    batch: Batch,
    targets: Targets,
    heads: Heads,
    config: Config,
) -> tuple[Array, LossBackward[None]]:
    """From token ids to one number, and back to every weight's `.grad`.

    `encode` is the model: `lambda batch: last_state(bert(batch, weights, config))`.
    """
    hidden, encode_backward = encode(batch)  # (N, H)
    loss, masked_lm_backward = masked_lm_loss(hidden, targets, heads.masked_lm, config)
    if heads.next_sentence is None:
        return loss, lambda dloss: encode_backward(masked_lm_backward(dloss))
    pair_loss, pair_backward = next_sentence_loss(
        hidden, batch, targets, heads.next_sentence, config
    )

    def backward(dloss: float) -> None:
        # Both heads read `hidden`, so its gradient is the sum of theirs.
        encode_backward(masked_lm_backward(dloss) + pair_backward(dloss))

    return loss + pair_loss, backward
