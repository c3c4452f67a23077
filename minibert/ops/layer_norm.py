from typing import NamedTuple

import numpy as np

from minibert.arrays import Array, Backward
from minibert.parameters import Parameter
from minibert.swapping import swappable


class Norm(NamedTuple):
    """The weights of one layer norm, for `layer_norm(x, *norm)`."""

    gamma: Parameter  # (H,)
    beta: Parameter  # (H,)
    eps: float


@swappable
def layer_norm(x: Array, gamma: Parameter, beta: Parameter, eps: float) -> tuple[Array, Backward]:
    """Give each token's H features mean 0 and variance 1, then rescale (Ba et al., 2016)."""
    centered = x - x.mean(axis=-1, keepdims=True)  # (N, H)
    inv_std = 1 / np.sqrt((centered**2).mean(axis=-1, keepdims=True) + eps)  # (N, 1)
    x_hat = centered * inv_std
    y = gamma.value * x_hat + beta.value

    def backward(dy: Array) -> Array:
        gamma.grad += (dy * x_hat).sum(axis=0)
        beta.grad += dy.sum(axis=0)
        # x reaches x_hat three ways: directly, through the mean and through the variance.
        #   d mean / d x_j    = 1 / H
        #   d inv_std / d x_j = -inv_std^2 x_hat_j / H
        #   d x_hat_i / d x_j = inv_std ([i = j] - 1 / H - x_hat_i x_hat_j / H)
        # Multiply the last line by dx_hat_i and sum over i. A sum divided by H is a mean.
        dx_hat = dy * gamma.value
        through_mean = dx_hat.mean(axis=-1, keepdims=True)
        through_variance = x_hat * (dx_hat * x_hat).mean(axis=-1, keepdims=True)
        return inv_std * (dx_hat - through_mean - through_variance)

    return y, backward
