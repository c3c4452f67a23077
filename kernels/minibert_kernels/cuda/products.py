"""Matrix products, by cuBLAS. In mixed precision the inputs are float16, and the sums float32."""

import weakref

import cupy
import numpy as np

from minibert_kernels.cuda.launch import dense, empty, suits
from minibert_kernels.cuda.rows import add_column_sums, bias_gelu
from minibert_kernels.interface import Array, Parameter, Result

Dense = tuple[Parameter, Parameter]
_FACTORS = np.array([0, 1], np.float32)  # cuBLAS takes alpha and beta by their address on the host
_halves: "weakref.WeakKeyDictionary[Parameter, tuple[int, Array]]" = weakref.WeakKeyDictionary()


def gemm(a: Array, b: Array, add_to: Array | None = None) -> Array:
    """a @ b. Not `cupy.matmul`, which would round a float16 result, and cannot add in place."""
    cublas, runtime = cupy.cuda.cublas, cupy.cuda.runtime
    (m, k), n = a.shape, b.shape[1]
    c = empty(m, n) if add_to is None else add_to
    if b.shape[0] != k or c.shape != (m, n) or a.dtype != b.dtype or c.dtype != np.float32:
        raise ValueError(f"cannot multiply {a.shape} by {b.shape} into {c.shape}")
    kind = runtime.CUDA_R_16F if a.dtype == np.float16 else runtime.CUDA_R_32F
    # cuBLAS reads by columns, so it sees each matrix transposed. Ask it for c^T = b^T a^T.
    (b, b_turned, b_pitch), (a, a_turned, a_pitch) = _layout(b), _layout(a)
    zero, one = _FACTORS.ctypes.data, _FACTORS.ctypes.data + 4
    cublas.gemmEx(
        cupy.cuda.device.get_cublas_handle(), b_turned, a_turned, n, m, k,
        one, b.data.ptr, kind, b_pitch, a.data.ptr, kind, a_pitch,  # type: ignore[attr-defined]
        zero if add_to is None else one, c.data.ptr, runtime.CUDA_R_32F, n,  # type: ignore[attr-defined]
        cublas.CUBLAS_COMPUTE_32F, cublas.CUBLAS_GEMM_DEFAULT,
    )  # fmt: skip
    return c


def _layout(x: Array) -> tuple[Array, int, int]:
    if x.flags.f_contiguous and not x.flags.c_contiguous:
        return x, cupy.cuda.cublas.CUBLAS_OP_T, x.shape[0]
    return cupy.ascontiguousarray(x), cupy.cuda.cublas.CUBLAS_OP_N, x.shape[1]


def _narrow(x: Array, mixed: bool) -> Array:
    return x.astype(np.float16) if mixed else x


def _weights(weight: Parameter, mixed: bool) -> Array:
    if not mixed:
        return weight.value
    version = weight.version
    if weight not in _halves or _halves[weight][0] != version:
        _halves[weight] = version, weight.value.astype(np.float16)
    return _halves[weight][1]


def _project(x: Array, weight: Parameter, mixed: bool) -> Result:
    x = _narrow(x, mixed)

    def backward(dy: Array) -> Array:
        dy = _narrow(dy, mixed)
        gemm(dy.T, x, add_to=weight.grad)
        return gemm(dy, _weights(weight, mixed))

    return gemm(x, _weights(weight, mixed).T), backward


def matmul(mixed: bool, a: Array, b: Array) -> Result:
    if not (suits(a, 2) and suits(b, 2)):
        return NotImplemented
    a, b = _narrow(a, mixed), _narrow(b, mixed)

    def backward(dc: Array) -> tuple[Array, Array]:
        dc = _narrow(dc, mixed)
        return gemm(dc, b.T), gemm(a.T, dc)

    return gemm(a, b), backward


def linear(mixed: bool, x: Array, weight: Parameter, bias: Parameter) -> Result:
    if not suits(x, 2):
        return NotImplemented
    y, project_backward = _project(x, weight, mixed)
    y += bias.value
    shape = y.shape

    def backward(dy: Array) -> Array:
        dy = dense(dy, shape)
        add_column_sums(bias, dy)
        return project_backward(dy)

    return y, backward


def feed_forward(
    mixed: bool, x: Array, expand: Dense, contract: Dense, activation: str = "gelu"
) -> Result:
    if activation not in ("gelu", "gelu_tanh") or not suits(x, 2):
        return NotImplemented
    wide, expand_backward = _project(x, expand[0], mixed)
    activated, gelu_backward = bias_gelu(wide, activation != "gelu", expand[1])
    y, contract_backward = linear(mixed, activated, *contract)
    return y, lambda dy: expand_backward(gelu_backward(contract_backward(dy)))
