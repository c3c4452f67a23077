"""Faults to plant in the ladders' kernels."""

import inspect
import runpy

import numpy as np
import pytest

from minibert_kernels.cuda.ladders import matmul, softmax

# The rung, the right text, the wrong text, and the kind of fault.
PLANTED = [
    ("matmul_tiled", "cuda.syncthreads()  # the tiles are full", "pass", "uninitialised"),
    ("matmul_tiled", "cuda.syncthreads()  # everyone is done with them", "pass", "race"),
    (
        "matmul_tiled",
        "    for start in",
        "    if row >= c.shape[1]: return\n    for start in",
        "divergent barrier",
    ),
    ("matmul_tiled", "element(a, z, row, start + x)", "a[z, row, start + x]", "out of bounds"),
    ("matmul_tiled", "a_tile[y, x] =", "a_tile[y, 0] =", "race"),
    ("matmul_tiled", "for p in range(TILE)", "for p in range(TILE + 1)", "out of bounds"),
    ("matmul_naive", "row < c.shape[1]", "row <= c.shape[1]", "out of bounds"),
    ("matmul_naive", "a[z, row, p]", "a[z, row, p - 1]", "out of bounds"),
    ("matmul_naive", "c[z, row, column] = total", "c[z, row, 0] += total", "race"),
    ("matmul_naive", "b[z, p, column]", "b[z, p / 1, column]", "error"),
    ("matmul_naive", "as_matmul(naive, (32, 8)", "as_matmul(naive, (64, 32)", "launch"),
    ("matmul_registers", "totals[i, j] = float32(0)", "pass", "uninitialised"),
    ("matmul_registers", "array((BIG, TILE)", "array((BIG, 1024)", "launch"),
    (
        "softmax_block",
        "        cuda.syncthreads()\n        half",
        "            cuda.syncthreads()\n        half",
        "divergent barrier",
    ),
    ("softmax_block", "        cuda.syncthreads()\n        half", "        half", "race"),
    ("softmax_block", "    cuda.syncthreads()  # the next", "    # the next", "race"),
    ("softmax_block", "row, me, n = cuda.blockIdx.x,", "row, me, n = 0,", "race"),
    ("softmax_warp", "if row < x.shape[0]:  # true", "if me < 20:  # true", "uninitialised"),
]
EVERY_PLANTED = pytest.mark.parametrize(("rung", "right", "wrong", "kind"), PLANTED)


def run_planted(rung, right, wrong, folder):
    source = inspect.getsource(matmul if "matmul" in rung else softmax)
    assert right in source
    (folder / "mine.py").write_text(source.replace(right, wrong, 1), encoding="utf-8")
    x = np.ones((2, 37), np.float32)
    runpy.run_path(str(folder / "mine.py"))[rung](*([x, x.T] if "matmul" in rung else [x]))
