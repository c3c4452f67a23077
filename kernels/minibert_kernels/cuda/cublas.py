"""One matrix product, by cuBLAS. Not `cupy.matmul`, which cannot add in place or mix types."""

import cupy
import numpy as np

from minibert_kernels.cuda.launch import address, empty
from minibert_kernels.cuda.precisions import Precision
from minibert_kernels.interface import Array

_TYPES = {"float32": 0, "float16": 2, "bfloat16": 14}  # cudaDataType
# cublasComputeType_t. All accumulate in float32. The last three may round float32 inputs.
_COMPUTE = {"float32": 68, "float16": 74, "bfloat16": 75, "tf32": 77}
_AS_IT_IS, _TRANSPOSED, _DEFAULT_ALGORITHM = 0, 1, -1


def gemm(
    precision: Precision,
    a: Array,
    b: Array,
    out: Array | None = None,
    *,
    add: bool = False,
    scale: float = 1,
) -> Array:
    """out = scale * a @ b, or `+=`. Without `out`, the result has the type of the inputs."""
    (m, k), n, is_wide = a.shape, b.shape[1], a.dtype == np.float32
    element = "float32" if is_wide else precision.element
    out = empty(m, n, element=element) if out is None else out
    c, c_order, c_pitch = _layout(out)
    if b.shape[0] != k or c.shape != (m, n) or a.dtype != b.dtype or c is not out or c_order:
        raise ValueError(f"cannot multiply {a.shape} by {b.shape} into {c.shape}")
    kind, c_kind = _TYPES[element], _TYPES["float32" if c.dtype == np.float32 else element]
    # cuBLAS reads by columns, so it sees each matrix transposed. Ask it for c^T = b^T a^T.
    (b, b_order, b_pitch), (a, a_order, a_pitch) = _layout(b), _layout(a)
    factors = np.array([scale, add], np.float32)  # alpha and beta go by their address on the host
    alpha = factors.ctypes.data
    cupy.cuda.cublas.gemmEx(
        cupy.cuda.device.get_cublas_handle(), b_order, a_order, n, m, k,
        alpha, address(b), kind, b_pitch, address(a), kind, a_pitch,
        alpha + 4, address(c), c_kind, c_pitch,
        _COMPUTE[precision.rounding if is_wide else "float32"], _DEFAULT_ALGORITHM,
    )  # fmt: skip
    return c


def _layout(x: Array) -> tuple[Array, int, int]:
    """A matrix whose rows, or columns, are runs in memory; which of the two; and their distance."""
    (rows, columns), (down, across) = x.shape, (stride // x.itemsize for stride in x.strides)
    if (across == 1 or columns == 1) and (rows == 1 or down >= columns):
        return x, _AS_IT_IS, columns if rows == 1 else down
    if (down == 1 or rows == 1) and across >= rows:
        return x, _TRANSPOSED, across
    return cupy.ascontiguousarray(x), _AS_IT_IS, columns
