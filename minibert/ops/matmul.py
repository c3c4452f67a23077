from minibert.arrays import Array, Backward
from minibert.swapping import swappable


@swappable
def matmul(a: Array, b: Array) -> tuple[Array, Backward[tuple[Array, Array]]]:
    """The matrix product (..., m, k) @ (..., k, n), where a and b have the same leading axes."""
    c = a @ b  # (..., m, n)

    def backward(dc: Array) -> tuple[Array, Array]:
        # c[i, j] sums a[i, k] * b[k, j], so a[i, k] reaches every c[i, :] by way of b[k, :].
        da = dc @ b.mT  # (..., m, k)
        db = a.mT @ dc  # (..., k, n)
        return da, db

    return c, backward
