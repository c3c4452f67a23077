import numpy as np

from minibert.arrays import Array, LossBackward


def weighted_cross_entropy(
    logits: Array, targets: Array, weights: Array, total: float
) -> tuple[Array, LossBackward]:
    """`cross_entropy` in which each of the n rows has a weight, and the mean is over their `total`.

    A weight of 3 is three copies of that row.
    """
    rows, shares = np.arange(len(targets)), np.asarray(weights / total, logits.dtype, like=logits)
    shifted = logits - logits.max(axis=-1, keepdims=True)
    log_probabilities = shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    loss = -(shares * log_probabilities[rows, targets]).sum()

    def backward(dloss: float) -> Array:
        dlogits = np.exp(log_probabilities)
        dlogits[rows, targets] -= 1
        return dlogits * (dloss * shares[:, None])

    return loss, backward
