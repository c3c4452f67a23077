import numpy as np

from minibert.arrays import Array, Backward
from minibert.parameters import Parameter
from minibert.swapping import swappable


@swappable
def embedding(ids: Array, table: Parameter) -> tuple[Array, Backward[None]]:
    """Look up a row of the (V, H) table for each of N ids. Integers have no gradient."""
    y = table.value[ids]  # (N, H)

    def backward(dy: Array) -> None:
        # Not `table.grad[ids] += dy`, which counts an id once however often it occurs.
        np.add.at(table.grad, ids, dy)

    return y, backward
