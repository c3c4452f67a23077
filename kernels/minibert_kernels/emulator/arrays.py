"""Arrays that report every access."""

import functools
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np

from minibert_kernels.emulator import numbers
from minibert_kernels.emulator.bytecode import caller
from minibert_kernels.emulator.functions import Cast, dtype_name
from minibert_kernels.emulator.memory import Memory
from minibert_kernels.emulator.numbers import TYPES, Bool, Constant, Int64, cast, describe, plain
from minibert_kernels.emulator.report import Mistake, NotEmulated, uncompilable
from minibert_kernels.emulator.steps import step
from minibert_kernels.emulator.watcher import Watcher
from minibert_kernels.interface import Array

OUTSIDE = -1  # the address of what is out of bounds
_INDICES = frozenset(
    {int, Constant, numbers.FromTheEnd, *(TYPES[name] for name in TYPES if "int" in name)}
)
_NEED_MEMORY = "astype copy cumsum dot flatten max min nonzero ravel sort tolist"


@functools.cache
def _kind_of(dtype: np.dtype[Any]) -> Any:
    if dtype.name not in TYPES:
        raise NotEmulated(f"arrays of {dtype}", "Pass an array of numbers for each field.")
    return TYPES[dtype.name]


class Traced:
    """An array as a kernel sees it."""

    described_as = "array"

    def __init__(self, watcher: Watcher, name: str, data: Array, memory: Memory) -> None:
        self._watcher, self.name, self.data, self.memory = watcher, name, data, memory
        self.kind, self.writable = _kind_of(data.dtype), data.flags.writeable
        self._start = memory.start if data is memory.data else data.ctypes.data
        self._axes = tuple(zip(range(data.ndim), data.shape, data.strides))
        self._ndim, self._marks = data.ndim, b"\1" * data.itemsize
        self._watched = memory.space in ("global", "shared") and (self.writable or watcher.count)
        self._checked = self._watched or memory.written is not None
        self.base = memory.start  # counted as aligned, as a device's allocations are
        self._whole = self  # the array that this is a view of

    shape = functools.cached_property(lambda self: tuple(map(Int64, self.data.shape)))
    strides = property(lambda self: tuple(map(Int64, self.data.strides)))
    size = property(lambda self: Int64(self.data.size))
    ndim = property(lambda self: Constant(self.data.ndim))
    itemsize = property(lambda self: Int64(self.data.itemsize))
    nbytes = property(lambda self: Int64(self.data.nbytes))
    dtype = property(lambda self: Cast(self.data.dtype.name))
    T = property(lambda self: self._as(self.data.T))
    flat = property(lambda self: (self[index] for index in np.ndindex(self.data.shape)))

    def __len__(self) -> int:
        return len(self.data)

    def __iter__(self) -> Iterator[Any]:
        step(len(self))
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        index = index if type(index) is tuple else (index,)
        if (address := self.address(index)) is None:
            return self._part(index)
        if address == OUTSIDE:
            return self.kind(0)
        if self._checked:
            self.record(address, "read")
        return self.kind(self.data.item(index))

    def __setitem__(self, index: Any, value: Any) -> None:
        index = index if type(index) is tuple else (index,)
        if (address := self.address(index)) is None:
            return self._part(index).fill(value)
        stored = value if type(value) is self.kind else cast(self.kind, value)
        if address != OUTSIDE:
            self.record(address, "write", value)
            self.data[index] = +stored

    def address(self, index: tuple[Any, ...]) -> int | None:
        """Of that element. None if the index is not of one element."""
        if len(index) != self._ndim:
            return None
        address = self._start
        for axis, size, stride in self._axes:
            if type(given := index[axis]) not in _INDICES:
                return None
            if not 0 <= (i := +given) < size:  # `+` gives Python's own number, which is quicker
                if not _INDICES.issuperset(map(type, index)):
                    return None
                if not _counts_from_the_end(given, size):
                    self._out_of_bounds(index)
                    return OUTSIDE
                i += size
            address += i * stride
        return address

    def record(self, address: int, how: str, value: Any = None) -> None:
        if how != "read" and not self.writable:
            raise uncompilable(f"a write to {self.name}, which is read-only or a global variable")
        memory = self.memory
        if (written := memory.written) is not None and not written[at := address - memory.start]:
            if how != "write":
                self._fault("uninitialised", self.element(address), "which nothing has written yet")
            if how != "read":
                written[at : at + len(self._marks)] = self._marks
        if self._watched:
            step()
            self._watcher.touch(self, address, caller(3), how, value)

    def element(self, address: int) -> str:
        """The name of what is there, such as `x[2, 3]`. A view answers for the whole array."""
        whole = self._whole
        axes = sorted((axis for axis in whole._axes if axis[1] > 1), key=lambda a: -abs(a[2]))
        lowest = whole._start + sum(min(0, (size - 1) * stride) for _, size, stride in axes)
        rest, index = address - lowest, [0] * whole._ndim
        for axis, size, stride in axes:
            i, rest = divmod(rest, abs(stride)) if stride else (0, rest)
            index[axis] = size - 1 - i if stride < 0 else i
        return f"{whole.name}{index}"

    def fill(self, value: Any) -> None:
        if isinstance(value, Traced):
            raise uncompilable("an assignment of one array to another; copy it in a loop")
        if isinstance(value, tuple) and (len(value),) != self.data.shape:
            raise Mistake("error", f"{len(value)} values do not fit the shape {self.data.shape}.")
        for index in np.ndindex(self.data.shape):
            self[index] = value[index[0]] if isinstance(value, tuple) else value

    def sum(self) -> Any:
        total = self.kind(0)
        for value in self.flat:
            total += value
        return total

    def transpose(self, *axes: Any) -> "Traced":
        return self._as(self.data.transpose(*axes))

    def reshape(self, *shape: Any) -> "Traced":
        if not self.data.flags.c_contiguous:
            raise uncompilable("reshape of an array that is not contiguous")
        try:
            return self._as(self.data.reshape(*shape))
        except (TypeError, ValueError) as error:
            raise Mistake("error", f"{error}.") from None

    def view(self, dtype: Any) -> "Traced":
        return self._as(self.data.view(dtype_name(dtype)))

    def _as(self, data: Array) -> "Traced":
        view = Traced(self._watcher, f"a view of {self._whole.name}", data, self.memory)
        view._whole = self._whole
        return view

    def _part(self, index: tuple[Any, ...]) -> "Traced":
        """The view that a slice gives, or fewer indices than there are dimensions."""
        shape, taking = self.data.shape, [i for i in index if i is not None and i is not ...]
        if len(taking) > len(shape):
            raise uncompilable(f"{len(taking)} indices for the {len(shape)}-D array {self.name}")
        axis, checked = 0, []
        for i in index:
            if type(i) is slice:
                ends = i.start, i.stop, i.step
                i = slice(*(end if end is None else int(cast(Int64, end)) for end in ends))
                if i.step == 0:
                    raise Mistake("error", "a slice has a step of 0.")
            elif i is ...:
                axis += len(shape) - len(taking)
            elif i is not None:
                if type(i) not in _INDICES:
                    _refuse_index(i)
                if not (0 <= int(i) < shape[axis] or _counts_from_the_end(i, shape[axis])):
                    self._out_of_bounds(index)
                    raise Mistake("out of bounds", "")  # there is no view to go on with
            checked.append(i)
            axis += i is not None and i is not ...
        return self._as(self.data[tuple(checked)])

    def _out_of_bounds(self, index: tuple[Any, ...]) -> None:
        where = ", ".join(str(i) if isinstance(i, int) else ":" for i in index)
        used = f"{self.name}[{where}]" if self._whole is self else f"[{where}] of {self.name}"
        reason = f"but its shape is {self.data.shape}"
        if any(isinstance(i, int) and i < 0 for i in index):
            reason += "; a guard may be missing. To count from the end, subtract from the length"
        elif self.memory.dynamic_arrays:
            reason += (
                "; a launch gives dynamic shared memory in bytes, not elements, as [blocks, "
                f"threads, 0, bytes], and this one gave {self.memory.data.nbytes:,}"
            )
        self._fault("out of bounds", used, reason)

    def _fault(self, kind: str, used: str, reason: str) -> None:
        message = f"{self._watcher.thread} uses {used}, {reason}."
        self._watcher.fault(kind, caller(), message)


def _counts_from_the_end(i: Any, size: int) -> bool:
    """Numba wraps any negative index round. `x[-1]` is meant so, and `x[i - 1]` seldom is."""
    if not -size <= int(i) < 0:
        return False
    return type(i) is numbers.FromTheEnd or (
        type(i) is Constant and caller().line_has_a_negative_constant
    )


def _refuse_index(i: Any) -> NoReturn:
    if type(i) is numbers.Undefined:
        plain(i)
    if hasattr(i, "_path"):
        raise uncompilable(f"{i._path} as an index; name an axis, as in cuda.threadIdx.x")
    remedy = "" if not isinstance(i, (float, Bool)) else "; use int(), or // in the place of /"
    raise uncompilable(f"{describe(i)} as an index{remedy}")


def _refuse_whole_arrays(*_: Any) -> NoReturn:
    raise uncompilable("an operator or a test on a whole array; take its elements one by one")


def _refuse_attribute(name: str, _: Traced) -> NoReturn:
    if name in _NEED_MEMORY.split():
        raise uncompilable(f"an array's .{name} in a kernel; write a loop")
    raise NotEmulated(f"an array's .{name} in a kernel", "Write a loop.")


# One by one, since a __getattr__ would slow every access.
for _name in {*dir(np.ndarray)} - {*dir(Traced), "base", "data"}:
    if not _name.startswith("_"):
        setattr(Traced, _name, property(functools.partial(_refuse_attribute, _name)))
for _name in (*numbers.ARITHMETIC, *numbers.BITWISE, "matmul"):
    setattr(Traced, f"__{_name}__", _refuse_whole_arrays)
    setattr(Traced, f"__r{_name}__", _refuse_whole_arrays)
for _name in (*numbers.COMPARISONS, "bool", "neg", "invert"):
    setattr(Traced, f"__{_name}__", _refuse_whole_arrays)
