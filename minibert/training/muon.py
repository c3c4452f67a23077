"""Muon (Jordan et al., 2024): step along a matrix's gradient with all its singular values made 1.

The gradient of a weight matrix is a sum of a few strong directions and many faint ones. Adam
evens out the sizes of single entries, which leaves that imbalance in place. Muon evens out the
directions, so the faint ones are learned as fast as the strong.

That reasoning is about a matrix that maps one hidden vector to another. The embeddings, the
output layers, the biases and the layer norms are not such matrices, and they stay with AdamW.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from minibert.arrays import Array
from minibert.ops import matmul
from minibert.parameters import Parameters, span_of
from minibert.training.adamw import AdamW, Segment, Step

MOMENTUM = 0.95
HIDDEN = ("encoder.", "cls.predictions.transform.")  # the layers, and the masked-LM head's own


def orthogonalize(g: Array) -> Array:
    """About U V^T, for g = U S V^T, by five Newton-Schulz steps instead of a costly SVD.

    Each step keeps U and V, and sends each singular value s to a s + b s^3 + c s^5. These a, b
    and c raise small values as fast as they can, and leave them all between about 0.7 and 1.2.
    """
    if g.shape[0] > g.shape[1]:
        return orthogonalize(g.T).T  # so that x x^T is the smaller of the two squares
    a, b, c = 3.4445, -4.7750, 2.0315
    x = g / (np.sqrt((g * g).sum()) + 1e-12)  # now no singular value is above 1
    for _ in range(5):
        square, _ = matmul(x, x.T)
        fourth, _ = matmul(square, square)
        x = a * x + matmul(b * square + c * fourth, x)[0]
    return x


class Muon(AdamW):
    """Muon for the hidden matrices, and AdamW for the rest. `mean` holds the momentum."""

    def __init__(self, parameters: Parameters, **options: Any) -> None:
        super().__init__(parameters, **options)
        self.matrices = {
            span_of(parameter).start: parameter.shape
            for name, parameter in parameters.items()
            if name.startswith(HIDDEN) and len(parameter.shape) == 2
        }

    def apply(self, values: Array, segments: Sequence[Segment], step: Step) -> None:
        for start, stop, rate, decay in segments:
            if rate and (shape := self.matrices.get(start)):
                w, m = values[start:stop], self.mean[start:stop]
                g = self.flat.grad[start:stop] * step.gradient_scale
                m += (1 - MOMENTUM) * (g - m)
                ahead = g + MOMENTUM * (m - g)  # Nesterov: the average, one step further on
                # The entries of U V^T have a root mean square of 1 / sqrt(max(shape)), and those
                # of Adam's steps about 0.2. Matched, both take one rate (Liu et al., 2025).
                direction = orthogonalize(ahead.reshape(shape)) * (0.2 * math.sqrt(max(shape)))
                w -= step.lr * rate * (direction.reshape(-1) + decay * w)
        rest = [s._replace(rate=0) if s.start in self.matrices else s for s in segments]
        super().apply(values, rest, step)  # which also sets all the gradients to zero
