"""Embedding lookups, and their scatter-add."""

from collections.abc import Callable

import numpy as np

from minibert_kernels.cpu import buffers
from minibert_kernels.cpu.launch import Kernel, dense, suits
from minibert_kernels.cpu.machine import LANES, THREADS
from minibert_kernels.cpu.simd import Floats, Indices, load, store
from minibert_kernels.interface import Array, Parameter, Result


@Kernel
def _scatter_add(
    task: int, scratch: Floats, table: Floats, ids: Indices, dy: Floats, m: int, n: int, tasks: int
) -> None:
    """Each id belongs to one task, so its rows are added in order and with no race."""
    for i in range(m):
        if ids[i] % tasks == task:
            row = table + ids[i] * n
            for j in range(0, n, LANES):
                store(row + j, load(row + j, n - j) + load(dy + (i * n + j), n - j), n - j)


def _lookup(table_of: Callable[[], Array], ids: Array) -> tuple[Array, Array] | None:
    table = table_of()
    if not (suits(table, 2) and np.ndim(ids) == 1 and len(ids)):
        return None
    ids = np.ascontiguousarray(ids)
    if ids.dtype.kind not in "iu" or ids.min() < 0 or ids.max() >= len(table):
        return None
    rows = buffers.empty((len(ids), table.shape[1]))
    # Reading a row from a file maps its neighbours too. Asking for the table anew lets them go.
    step = 16 if isinstance(table, np.memmap) else len(ids)
    for at in range(0, len(ids), step):
        some, table = slice(at, at + step), table_of() if at else table
        np.take(table, ids[some], axis=0, out=rows[some], mode="clip")
    return rows, ids.astype(np.int64, copy=False)


def _add_rows(table: Array, ids: Array, dy: Array) -> None:
    shape = len(ids), table.shape[1]
    _scatter_add(THREADS, table, ids, dense(dy, shape), *shape, THREADS)


def embedding(ids: Array, table: Parameter) -> Result:
    if (found := _lookup(lambda: table.value, ids)) is None:
        return NotImplemented
    y, ids = found
    return y, lambda dy: _add_rows(table.grad, ids, dy)


def take_rows(x: Array, rows: Array) -> Result:
    if (found := _lookup(lambda: x, rows)) is None:
        return NotImplemented
    (y, rows), shape = found, x.shape

    def backward(dy: Array) -> Array:
        dx = buffers.empty(shape)
        dx.fill(0)
        _add_rows(dx, rows, dy)
        return dx

    return y, backward
