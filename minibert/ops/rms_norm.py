import numpy as np

from minibert.arrays import Array, Backward
from minibert.parameters import Parameter


def rms_norm(x: Array, gamma: Parameter, eps: float) -> tuple[Array, Backward]:
    """`layer_norm` without the mean and the bias: it only rescales (Zhang and Sennrich, 2019)."""
    inv_rms = 1 / np.sqrt((x * x).mean(axis=-1, keepdims=True) + eps)  # (N, 1)
    x_hat = x * inv_rms
    y = gamma.value * x_hat

    def backward(dy: Array) -> Array:
        gamma.grad += (dy * x_hat).sum(axis=0)
        dx_hat = dy * gamma.value  # of the layer norm's three paths, that through the mean is gone
        return inv_rms * (dx_hat - x_hat * (dx_hat * x_hat).mean(axis=-1, keepdims=True))

    return y, backward
