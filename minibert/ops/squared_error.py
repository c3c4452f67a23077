import numpy as np

from minibert.arrays import Array, LossBackward
from minibert.swapping import swappable


@swappable
def squared_error(y: Array, targets: Array, count: int | None = None) -> tuple[Array, LossBackward]:
    """The mean of (y - target)^2. `count` is as in `cross_entropy`."""
    if y.shape != targets.shape:  # (B, 1) against (B,) would broadcast to (B, B), silently
        raise ValueError(f"y has shape {y.shape}, but the targets have {targets.shape}")
    count = count or max(y.size, 1)
    error = y - np.asarray(targets, y.dtype, like=y)
    loss = (error**2).sum() / count

    def backward(dloss: float) -> Array:
        return error * (2 * dloss / count)

    return loss, backward
