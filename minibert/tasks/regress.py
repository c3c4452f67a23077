"""A number for a sentence or a pair (section 4.1): the similarity scores of STS-B.

The head is `classify`'s, with one output, and that output is the answer itself.
"""

from minibert.arrays import Array, LossBackward
from minibert.ops import squared_error


def regression_loss(outputs: Array, scores: Array, count: int) -> tuple[Array, LossBackward]:
    """The mean squared distance of the (B, 1) outputs from the B right scores."""
    return squared_error(outputs, scores[:, None], count)
