"""matmul and linear, by our own GEMM where that is the faster, and by BLAS where not."""

import contextlib
import functools
import time
import weakref

import numpy as np

from minibert_kernels.cpu import buffers
from minibert_kernels.cpu.compiler import cache_folder
from minibert_kernels.cpu.gemm import gemm, pack_whole
from minibert_kernels.cpu.launch import Kernel, dense, suits
from minibert_kernels.cpu.machine import INSTRUCTIONS, THREADS, WIDE
from minibert_kernels.cpu.settings import asked_gemm
from minibert_kernels.cpu.simd import Floats, load_wide, store
from minibert_kernels.cpu.threads import pool
from minibert_kernels.interface import Array, Parameter, Result, covers


@functools.cache
def chosen_gemm() -> str:
    """Either "own" or "blas". The answer is kept on disk, so that two runs round alike."""
    choice = asked_gemm() or ("" if "AVX" in INSTRUCTIONS else "blas")
    note = cache_folder() / f"gemm-on-{THREADS}-threads"
    if not choice:
        with contextlib.suppress(OSError):
            choice = note.read_text(encoding="utf-8")
    if choice not in ("own", "blas"):
        choice = _race()
        with contextlib.suppress(OSError):
            note.write_text(choice, encoding="utf-8")
    if choice == "blas":  # it has threads of its own, and two pools that both spin fight for cores
        pool().patience = 100
    return choice


def _race() -> str:
    a, b, c = np.ones((3, 768, 768), np.float32)
    best = []
    for run in (lambda: gemm(c, a, b, None, False), lambda: np.matmul(a, b, out=c)):
        times = []
        for _ in range(12):
            started = time.perf_counter()
            run()
            times.append(time.perf_counter() - started)
        best.append(min(times))
    # BLAS must win clearly: ours also saves the packing of weights, and shares our threads.
    return "blas" if 1.3 * best[1] < best[0] else "own"


def product(a: Array, b: Array, bias: Array | None = None, packed: Array | None = None) -> Array:
    c = buffers.empty((a.shape[0], b.shape[1]))
    if chosen_gemm() == "own":
        gemm(c, a, b, bias, False, packed)
    else:
        np.matmul(a, b, out=c)
        if bias is not None:
            c += bias
    return c


class _Packed:
    seen = filled = -1  # versions of the weight
    panels: Array | None = None


_packed: "weakref.WeakKeyDictionary[Parameter, _Packed]" = weakref.WeakKeyDictionary()


def project(x: Array, weight: Parameter, bias: Array | None) -> Array:
    """x W^T + bias. A weight that is used twice without changing, as in inference, stays packed."""
    version, w = weight.version, dense(weight.value)
    entry = _packed.get(weight) or _packed.setdefault(weight, _Packed())
    if entry.seen == version != entry.filled and chosen_gemm() == "own":
        entry.panels, entry.filled = pack_whole(w.T, entry.panels), version
    entry.seen = version
    return product(x, w.T, bias, entry.panels if entry.filled == version else None)


def project_backward(dy: Array, x: Array, weight: Parameter) -> Array:
    if chosen_gemm() == "own":
        gemm(weight.grad, dy.T, x, None, add=True)
    else:
        weight.grad += product(dy.T, x)
    return product(dy, weight.value)


@Kernel
def _column_sums(task: int, scratch: Floats, sums: Floats, x: Floats, m: int, n: int) -> None:
    j = task * WIDE
    for top in range(0, m, 256):  # in blocks, for less rounding error
        column = load_wide(x, 0)
        for i in range(top, min(top + 256, m)):
            column += load_wide(x + (i * n + j), n - j)
        store(sums + j, load_wide(sums + j, n - j) + column, n - j)


def add_column_sums(parameter: Parameter, x: Array) -> None:
    _column_sums(-(-x.shape[1] // WIDE), parameter.grad, x, *x.shape)


def matmul(a: Array, b: Array) -> Result:
    if not (suits(a, 2) and suits(b, 2)):
        return NotImplemented

    def backward(dc: Array) -> tuple[Array, Array]:
        return product(dense(dc), b.T), product(a.T, dense(dc))

    return product(a, b), backward


@covers("matmul")
def linear(x: Array, weight: Parameter, bias: Parameter) -> Result:
    if not (suits(x, 2) and suits(weight.value, 2)):
        return NotImplemented
    y = project(x, weight, dense(bias.value, weight.value.shape[:1]))
    shape = y.shape

    def backward(dy: Array) -> Array:
        dy = dense(dy, shape)
        add_column_sums(bias, dy)
        return project_backward(dy, x, weight)

    return y, backward
