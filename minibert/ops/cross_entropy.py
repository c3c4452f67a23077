import numpy as np

from minibert.arrays import Array, LossBackward
from minibert.checked import check_targets
from minibert.swapping import swappable


@swappable
def cross_entropy(
    logits: Array, targets: Array, count: int | None = None
) -> tuple[Array, LossBackward]:
    """The mean of -log softmax(logits)[target], for (n, classes) logits and n targets.

    When these rows are only part of a training step, `count` is the number of targets in the
    whole step: the parts' losses, and their gradients, then add up to the step's.
    """
    check_targets(logits, targets)
    count = count or max(len(targets), 1)
    rows = np.arange(len(targets))
    shifted = logits - logits.max(axis=-1, keepdims=True)
    log_probabilities = shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    loss = -log_probabilities[rows, targets].sum() / count

    def backward(dloss: float) -> Array:
        dlogits = np.exp(log_probabilities)  # what was predicted...
        dlogits[rows, targets] -= 1  # ...minus what was true
        return dlogits * (dloss / count)

    return loss, backward
