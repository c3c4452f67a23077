import numpy as np

from minibert.arrays import Array, LossBackward
from minibert.swapping import swappable


@swappable
def sigmoid_cross_entropy(
    logits: Array, targets: Array, count: int | None = None
) -> tuple[Array, LossBackward]:
    """The mean of -t log p - (1 - t) log(1 - p), with p = sigmoid(logit) and a 0 or 1 for each t.

    Each logit answers a yes-or-no question of its own. `count` is as in `cross_entropy`.
    """
    if logits.shape != targets.shape:  # they would broadcast, silently
        raise ValueError(f"the logits have shape {logits.shape}, but the targets {targets.shape}")
    count = count or max(logits.size, 1)
    targets = np.asarray(targets, logits.dtype, like=logits)
    # softplus(x) = log(1 + e^x), in a form that cannot overflow.
    softplus = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits)))
    # log p = x - softplus and log(1 - p) = -softplus, so the two terms come to:
    loss = (softplus - targets * logits).sum() / count

    def backward(dloss: float) -> Array:
        p = np.exp(logits - softplus)
        return (p - targets) * (dloss / count)  # what was predicted, minus what was true

    return loss, backward
