import numpy as np

from minibert.arrays import Array, Backward
from minibert.ops.rows import take_rows


def sum_runs(x: Array, lengths: Array) -> tuple[Array, Backward]:
    """The sum of each run of rows, (N, H) to (B, H). Unlike `mean_rows`, it pads nothing.

    Adding rows up is the backward of copying them, and copying them the backward of adding.
    """
    owners = np.repeat(np.arange(len(lengths)), lengths)
    _, add_up = take_rows(np.zeros((len(lengths), x.shape[1]), x.dtype, like=x), owners)
    return add_up(x), lambda dy: take_rows(dy, owners)[0]
