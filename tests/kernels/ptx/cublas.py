"""A stand-in for cublasGemmEx, on raw pointers to matrices that are stored by columns."""

import ctypes

import numpy as np

FLOAT32, FLOAT16, BFLOAT16 = 0, 2, 14
STORED = {FLOAT32: np.dtype("f4"), FLOAT16: np.dtype("f2"), BFLOAT16: np.dtype("u2")}
# The significant bits that each compute type may round float32 inputs to. Here it always does.
BITS = {68: 24, 74: 11, 75: 8, 77: 11}


def rounded(x, bits):
    fraction, exponent = np.frexp(x)
    return np.ldexp(np.round(fraction * 2**bits), exponent - bits)


def matrix(pointer, kind, rows, columns, pitch, turned=False):
    if turned:
        return matrix(pointer, kind, columns, rows, pitch).T
    size = STORED[kind].itemsize
    assert pitch >= rows > 0 and pointer % size == 0
    memory = (ctypes.c_char * (size * (pitch * (columns - 1) + rows))).from_address(pointer)
    return np.ndarray((rows, columns), STORED[kind], memory, strides=(size, pitch * size))


def numbers(x):
    return (x.astype(np.uint32) << 16).view("f4") if x.dtype == np.uint16 else x.astype("f4")


def gemm(device, handle, turn_a, turn_b, m, n, k, alpha, *rest):
    """C = alpha op(A) op(B) + beta C."""
    a, kind, lda, b, b_kind, ldb, beta, c, c_kind, ldc, compute, algorithm = rest
    assert kind == b_kind and c_kind in (kind, FLOAT32) and algorithm == -1
    assert compute == 68 or kind == FLOAT32
    assert device.sm >= 80 or (kind != BFLOAT16 and compute not in (75, 77))
    alpha, beta = (ctypes.c_float.from_address(address).value for address in (alpha, beta))
    a, b = matrix(a, kind, m, k, lda, turn_a), matrix(b, kind, k, n, ldb, turn_b)
    c = matrix(c, c_kind, m, n, ldc)
    device.note("cublasGemmEx", [a, b, c, *[c] * bool(beta)])
    if device.executes:
        with np.errstate(all="ignore"):
            narrow = np.float16 if compute == 74 else np.float32  # for its range
            a, b = (rounded(numbers(x), BITS[compute]).astype(narrow).astype("f4") for x in (a, b))
            result = alpha * (a @ b) + (beta * numbers(c) if beta else 0)
            c[...] = rounded(result, 8).view("u4") >> 16 if c_kind == BFLOAT16 else result
