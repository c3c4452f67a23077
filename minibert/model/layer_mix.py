"""The feature-based approach (section 5.3): a learned mix of all the layers, as in ELMo."""

from collections.abc import Sequence

import numpy as np

from minibert.arrays import Array, Backward
from minibert.ops import softmax
from minibert.parameters import Parameter


def layer_mix(states: Sequence[Array], scores: Parameter) -> tuple[Array, Backward[list[Array]]]:
    """The sum of the hidden states, weighted by the softmax of one score for each."""
    shares, softmax_backward = softmax(scores.value)  # (L + 1,)
    y = np.stack([share * state for share, state in zip(shares, states)]).sum(axis=0)  # (N, H)

    def backward(dy: Array) -> list[Array]:
        scores.grad += softmax_backward(np.stack([(dy * state).sum() for state in states]))
        return [share * dy for share in shares]

    return y, backward
