"""A stand-in for CuPy that is stricter than the real one, and runs kernels by executing their PTX.

Its arrays wrap NumPy's without being them. They refuse to mix with host arrays or to turn into one
unasked, only the listed functions work, `empty` is full of NaN, and every wait is counted.
"""

import ctypes
import functools
from types import SimpleNamespace

import numpy as np

from tests.kernels.ptx import compilers, execute

__version__ = "stand-in"
# With the keywords that they take. NumPy passes on others that CuPy's versions would refuse.
FUNCTIONS = {
    "asarray": {"dtype"},
    "concatenate": {"axis"},
    "full_like": {"order", "shape"},
    "split": {"axis"},
    "stack": set(),
    "where": set(),
    "zeros": set(),
    "zeros_like": set(),
}
METHODS = {"argmax", "astype", "copy", "max", "mean", "reshape", "sum", "swapaxes", "transpose"}
waits = []


def _unwrap(x):
    if isinstance(x, np.ndarray):
        raise TypeError("a host array was mixed with device arrays")
    if isinstance(x, list | tuple):
        return type(x)(map(_unwrap, x))
    return x._data if isinstance(x, ndarray) else x


def _wrap(x):
    return [*map(_wrap, x)] if isinstance(x, list) else ndarray(np.asarray(x))


def _apply(function, *args, **kwargs):
    return _wrap(function(*_unwrap(args), **{key: _unwrap(x) for key, x in kwargs.items()}))


def _index(index):
    parts = [x._data if isinstance(x, ndarray) else x for x in np.index_exp[index]]
    if any(np.asarray(x).dtype == bool for x in parts):
        waits.append("a boolean mask")
    return tuple(parts)


class ndarray(np.lib.mixins.NDArrayOperatorsMixin):
    __slots__ = ("_data",)
    __cuda_array_interface__ = None

    def __init__(self, data):
        self._data = data

    def __getattr__(self, name):
        if name in ("shape", "dtype", "size", "ndim", "nbytes", "itemsize"):
            return getattr(self._data, name)
        if name in ("T", "mT"):
            return _wrap(getattr(self._data, name))
        if name in METHODS:
            return functools.partial(_apply, getattr(self._data, name))
        raise AttributeError(f"the stand-in has no ndarray.{name}")

    @property
    def flags(self):
        return _Flags(self._data.flags.c_contiguous, self._data.flags.f_contiguous)

    @property
    def data(self):
        return SimpleNamespace(ptr=self._data.ctypes.data)

    def get(self):
        waits.append("get")
        return self._data.copy()

    def tolist(self):
        return self.get().tolist()

    def __float__(self):
        return float(self.get())

    def __bool__(self):
        return bool(self.get())

    def __len__(self):
        return len(self._data)

    def __getitem__(self, index):
        return _wrap(self._data[_index(index)])

    def __setitem__(self, index, value):
        self._data[_index(index)] = _unwrap(value)

    def __array__(self, *args, **kwargs):
        raise TypeError("a device array was implicitly converted to a host array")

    def __array_ufunc__(self, ufunc, method, *args, **kwargs):
        assert method == "__call__", f"the stand-in has no {ufunc.__name__}.{method}"
        return _apply(ufunc, *args, **kwargs)

    def __array_function__(self, function, types, args, kwargs):
        assert kwargs.keys() <= FUNCTIONS[function.__name__]
        if function is np.asarray:  # with like=, which is how a host array gets to the device
            return asarray(*args, **kwargs)
        if function is np.zeros:  # likewise
            return zeros(*args)
        return _apply(function, *args, **kwargs)


class _Flags:
    __slots__ = ("c_contiguous", "f_contiguous")

    def __init__(self, c, f):
        self.c_contiguous, self.f_contiguous = c, f


def asarray(x, dtype=None):
    if isinstance(x, ndarray):
        return x if dtype in (None, x.dtype) else x.astype(dtype)
    return ndarray(np.array(x, dtype))


def empty(shape, dtype):
    return ndarray(np.full(shape, np.nan, dtype))


def zeros(shape, dtype):
    return ndarray(np.zeros(shape, dtype))


ascontiguousarray = functools.partial(_apply, np.ascontiguousarray)
sqrt = functools.partial(_apply, np.sqrt)


class RawModule:
    def __init__(self, *, code, options):
        assert set(options) <= set(compilers.CUPY_OPTIONS)
        self.ptx = compilers.cpp_to_ptx(code)

    def get_function(self, name):
        def run(grid, block, args):
            assert all(isinstance(sizes, tuple) for sizes in (grid, block, args))
            execute.launch(self.ptx, name, grid, block, _unwrap(args))

        return run


def _gemm_ex(
    handle,
    turn_a,
    turn_b,
    m,
    n,
    k,
    alpha,
    a,
    a_type,
    lda,
    b,
    b_type,
    ldb,
    beta,
    c,
    c_type,
    ldc,
    compute,
    algorithm,
):
    """C = alpha op(A) op(B) + beta C, on raw pointers to matrices that are stored by columns."""

    def matrix(pointer, code, rows, columns, pitch, turned=False):
        if turned:
            return matrix(pointer, code, columns, rows, pitch).T
        dtype = np.dtype({0: np.float32, 2: np.float16}[code])
        assert pitch >= rows
        memory = (ctypes.c_char * (dtype.itemsize * (pitch * (columns - 1) + rows))).from_address(
            pointer
        )
        return np.ndarray(
            (rows, columns), dtype, memory, strides=(dtype.itemsize, pitch * dtype.itemsize)
        )

    assert (a_type, c_type, compute, algorithm) == (b_type, 0, 68, -1)
    alpha, beta = (ctypes.c_float.from_address(address).value for address in (alpha, beta))
    a, b = matrix(a, a_type, m, k, lda, turn_a), matrix(b, b_type, k, n, ldb, turn_b)
    c = matrix(c, c_type, m, n, ldc)
    c[...] = alpha * (a.astype(np.float32) @ b.astype(np.float32)) + (beta * c if beta else 0)


cuda = SimpleNamespace(
    cublas=SimpleNamespace(
        gemmEx=_gemm_ex, CUBLAS_OP_N=0, CUBLAS_OP_T=1, CUBLAS_COMPUTE_32F=68, CUBLAS_GEMM_DEFAULT=-1
    ),
    device=SimpleNamespace(get_cublas_handle=lambda: 1),
    runtime=SimpleNamespace(
        CUDA_R_32F=0,
        CUDA_R_16F=2,
        driverGetVersion=lambda: 13000,
        deviceSynchronize=lambda: waits.append("deviceSynchronize"),
        memGetInfo=lambda: (2**33, 2**33),
        getDevice=lambda: 0,
        getDeviceProperties=lambda device: {"name": b"executed PTX"},
    ),
)
