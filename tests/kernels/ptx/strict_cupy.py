"""A stand-in for CuPy that is stricter than the real one, and runs kernels by executing their PTX.

Its arrays wrap NumPy's without being them. They refuse to mix with host arrays or to turn into one
unasked, only the listed functions work, `empty` is full of NaN, and `device` has a record of
every launch, upload and wait.
"""

import functools
from types import SimpleNamespace

import numpy as np

from tests.kernels.ptx import compilers, cublas, execute
from tests.kernels.ptx.device import Device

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
METHODS = {
    "argmax",
    "astype",
    "copy",
    "max",
    "mean",
    "reshape",
    "sum",
    "swapaxes",
    "transpose",
    "view",
    "ravel",
}
device = Device()


def _unwrap(x):
    if isinstance(x, np.ndarray):
        raise TypeError("a host array was mixed with device arrays")
    if isinstance(x, list | tuple):
        return type(x)(map(_unwrap, x))
    return x._data if isinstance(x, ndarray) else x


def _wrap(x):
    return [*map(_wrap, x)] if isinstance(x, list) else ndarray(np.asarray(x))


def _apply(function, *args, **kwargs):
    """Whatever is not a view takes a launch, and joining arrays takes one for each."""
    args, kwargs = _unwrap(args), {key: _unwrap(x) for key, x in kwargs.items()}
    inputs = [x for arg in args for x in (arg if isinstance(arg, list | tuple) else [arg])]
    inputs = [x for x in [getattr(function, "__self__", 0), *inputs] if isinstance(x, np.ndarray)]
    result = function(*args, **kwargs)
    if not isinstance(result, list):
        result, name = np.asarray(result), function.__name__
        if "out" in kwargs or not (inputs and np.may_share_memory(result, inputs[0])):
            for each in inputs[1:] if name in ("stack", "concatenate") else ():
                device.note(name, [each[:0] if each.ndim else each])
            device.note(name, [*inputs, result if "out" in kwargs else device.allocated(result)])
    return _wrap(result)


def _index(index):
    parts = [x._data if isinstance(x, ndarray) else x for x in np.index_exp[index]]
    if any(np.asarray(x).dtype == bool for x in parts):
        device.waits.append("a boolean mask")
    device.uploads += [x.nbytes for x in np.index_exp[index] if isinstance(x, np.ndarray)]
    return tuple(parts)


class ndarray(np.lib.mixins.NDArrayOperatorsMixin):
    __slots__ = ("_data",)
    __cuda_array_interface__ = None

    def __init__(self, data):
        self._data = data

    def __getattr__(self, name):
        if name in ("shape", "dtype", "size", "ndim", "nbytes", "itemsize", "strides"):
            return getattr(self._data, name)
        if name == "base":
            return None if self._data.base is None else ndarray(self._data.base)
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
        device.waits.append("get")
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
        if all(isinstance(x, int | np.integer | slice) for x in np.index_exp[index]):
            return ndarray(self._data[(*np.index_exp[index], ...)])  # a view, even of one number
        result = np.asarray(self._data[_index(index)])
        if not np.may_share_memory(result, self._data):
            device.note("take", [result, result])
        return ndarray(result)

    def __setitem__(self, index, value):
        index = _index(index)
        self._data[index] = _unwrap(value)
        device.note("put", [self._data[index], _unwrap(value)])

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
    device.uploads.append(np.asarray(x).nbytes)
    return ndarray(device.allocated(np.array(x, dtype)))


def empty(shape, dtype):
    x = device.allocated(np.zeros(shape, dtype))
    if device.executes:
        x.reshape(-1).view(np.uint8)[:] = 0xFF  # a NaN in every type
    return ndarray(x)


def zeros(shape, dtype):
    device.note("memset", [x := device.allocated(np.zeros(shape, dtype))])
    return ndarray(x)


def ascontiguousarray(x, dtype=None):
    return _apply(np.ascontiguousarray, x, dtype)


def empty_like(x):
    return empty(x.shape, x.dtype)


def allclose(a, b):
    return _apply(np.allclose, a, b)


def get_default_memory_pool():
    return SimpleNamespace(total_bytes=lambda: device.held)


class RawModule:
    def __init__(self, *, code, options):
        assert set(options) <= set(compilers.CUPY_OPTIONS)
        self.code = code

    def get_function(self, name):
        def run(grid, block, args):
            assert all(isinstance(sizes, tuple) for sizes in (grid, block, args))
            device.note(name, args := _unwrap(args))
            if device.executes:
                execute.launch(compilers.cpp_to_ptx(self.code, device.sm), name, grid, block, args)

        return run


def RawKernel(code, name):
    return RawModule(code=code, options=()).get_function(name)


def _properties(number):
    major, minor = divmod(device.sm, 10)
    return {"name": b"executed PTX", "major": major, "minor": minor, "totalGlobalMem": 2**34}


cuda = SimpleNamespace(
    cublas=SimpleNamespace(gemmEx=functools.partial(cublas.gemm, device)),
    device=SimpleNamespace(get_cublas_handle=lambda: 1),
    runtime=SimpleNamespace(
        driverGetVersion=lambda: 13000,
        deviceSynchronize=lambda: device.waits.append("deviceSynchronize"),
        memGetInfo=lambda: (2**34 - device.held, 2**34),
        getDevice=lambda: 0,
        getDeviceProperties=_properties,
    ),
)
