"""LoRA (Hu et al., 2021): leave a weight W as it is, and learn a change to it of low rank, B A.

For a 768 x 768 matrix and a rank of 8, that is 12,288 numbers instead of 589,824. B starts at zero,
so training starts from the pretrained model, and at the end W + B A is an ordinary weight again.
"""

from minibert.arrays import Array, Backward
from minibert.ops.matmul import matmul
from minibert.parameters import Parameter


def low_rank(x: Array, a: Parameter, b: Parameter) -> tuple[Array, Backward]:
    """x (B A)^T, to add to x W^T. A is (r, in) and B is (out, r): their product is never made."""
    narrow, _ = matmul(x, a.value.T)  # (N, r)
    y, _ = matmul(narrow, b.value.T)  # (N, out)

    def backward(dy: Array) -> Array:
        # Two linear layers, one after the other. Each product has r for one of its three sizes.
        b.grad += matmul(narrow.T, dy)[0].T
        dnarrow, _ = matmul(dy, b.value)
        a.grad += matmul(dnarrow.T, x)[0]
        return matmul(dnarrow, a.value)[0]

    return y, backward
