import numpy as np

from minibert.arrays import Array, Backward
from minibert.ops.rows import pad


def mean_rows(x: Array, lengths: Array) -> tuple[Array, Backward]:
    """The mean of each sequence's vectors, (N, H) to (B, H): pooling without a [CLS]."""
    counts = np.asarray(lengths[:, None], x.dtype, like=x)
    y = pad(x, lengths).sum(axis=1) / counts

    def backward(dy: Array) -> Array:
        return (dy / counts)[np.repeat(np.arange(len(lengths)), lengths)]

    return y, backward
