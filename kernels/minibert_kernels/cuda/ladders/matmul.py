"""The matmul ladder: c[z] = a[z] @ b[z], for each z of a batch.

All four rungs do the same arithmetic. They differ in how often they go to global memory, which
serves a warp's 32 threads in sectors of 32 bytes. A transposed matrix is only other strides.
The ladder goes on to the tensor cores in source/matmul.cu.
"""

from collections.abc import Callable
from typing import Any

from minibert_kernels.cuda.ladders.arrays import OnDevice, output, read_only
from minibert_kernels.gpu import cuda, float32
from minibert_kernels.interface import Array, Result, blocks

TILE = 16
EACH = 4  # in the last rung, a thread computes EACH x EACH results
BIG = TILE * EACH
PADDED = BIG + TILE  # with rows this long, the two that a warp writes lie in different banks


@cuda.jit
def naive(a: OnDevice, b: OnDevice, c: OnDevice) -> None:
    """Rung 1: a thread for each result. A warp's threads take 32 rows, which lie far apart."""
    row, column, z = cuda.grid(3)
    if row < c.shape[1] and column < c.shape[2]:
        total = float32(0)  # a plain 0.0 would make all of this float64
        for p in range(a.shape[2]):
            total += a[z, row, p] * b[z, p, column]
        c[z, row, column] = total


@cuda.jit
def coalesced(a: OnDevice, b: OnDevice, c: OnDevice) -> None:
    """Rung 2: swap x and y. Now a warp shares one element of a, and reads b in a run."""
    column, row, z = cuda.grid(3)
    if row < c.shape[1] and column < c.shape[2]:
        total = float32(0)
        for p in range(a.shape[2]):
            total += a[z, row, p] * b[z, p, column]
        c[z, row, column] = total


@cuda.jit(device=True)
def element(x: OnDevice, z: int, row: int, column: int) -> float:
    """Zero beyond the edge, so that a tile may hang over it."""
    return x[z, row, column] if row < x.shape[1] and column < x.shape[2] else float32(0)


@cuda.jit
def tiled(a: OnDevice, b: OnDevice, c: OnDevice) -> None:
    """Rung 3: a block copies a tile of each matrix to shared memory, and uses it TILE times."""
    a_tile = cuda.shared.array((TILE, TILE), float32)
    b_tile = cuda.shared.array((TILE, TILE), float32)
    column, row, z = cuda.grid(3)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    total = float32(0)
    for start in range(0, a.shape[2], TILE):  # a thread beyond the edge must still help to load
        a_tile[y, x] = element(a, z, row, start + x)
        b_tile[y, x] = element(b, z, start + y, column)
        cuda.syncthreads()  # the tiles are full
        for p in range(TILE):
            total += a_tile[y, p] * b_tile[p, x]
        cuda.syncthreads()  # everyone is done with them
    if row < c.shape[1] and column < c.shape[2]:
        c[z, row, column] = total


@cuda.jit
def registers(a: OnDevice, b: OnDevice, c: OnDevice) -> None:
    """Rung 4: a thread keeps 4 x 4 results in registers, so 8 reads feed 16 products, not 4."""
    a_tile = cuda.shared.array((BIG, TILE), float32)
    b_tile = cuda.shared.array((TILE, PADDED), float32)
    totals = cuda.local.array((EACH, EACH), float32)
    b_values = cuda.local.array(EACH, float32)
    x, y, z = cuda.threadIdx.x, cuda.threadIdx.y, cuda.blockIdx.z
    # A thread's results lie TILE apart, which keeps neighbouring threads on neighbouring floats.
    row, column = cuda.blockIdx.y * BIG + y, cuda.blockIdx.x * BIG + x
    for i in range(EACH):
        for j in range(EACH):
            totals[i, j] = float32(0)
    for start in range(0, a.shape[2], TILE):
        for i in range(EACH):
            a_tile[y + i * TILE, x] = element(a, z, row + i * TILE, start + x)
            b_tile[y, x + i * TILE] = element(b, z, start + y, column + i * TILE)
        cuda.syncthreads()
        if row < c.shape[1] and column < c.shape[2]:
            for p in range(min(TILE, a.shape[2] - start)):
                for j in range(EACH):
                    b_values[j] = b_tile[p, x + j * TILE]
                for i in range(EACH):
                    a_value = a_tile[y + i * TILE, p]
                    for j in range(EACH):
                        totals[i, j] += a_value * b_values[j]
        cuda.syncthreads()
    for i in range(EACH):
        for j in range(EACH):
            if row + i * TILE < c.shape[1] and column + j * TILE < c.shape[2]:
                c[z, row + i * TILE, column + j * TILE] = totals[i, j]


def as_matmul(
    kernel: Any, threads: tuple[int, int], grid: Callable[[int, int], tuple[int, int]]
) -> Callable[[Array, Array], Result]:
    """The `matmul` operation from `kernel(a, b, c)`. `grid(m, n)` is its blocks along x and y."""

    def product(a: Array, b: Array) -> Array:
        (m, k), n = a.shape[-2:], b.shape[-1]
        stacks = read_only(a.reshape(-1, m, k)), read_only(b.reshape(-1, k, n))
        c = output(a, len(stacks[0]), m, n)
        kernel[(*grid(m, n), len(c)), threads](*stacks, c)
        return c.reshape(*a.shape[:-1], n)

    def matmul(a: Array, b: Array) -> Result:
        if a.dtype != float32 or not a.size or not b.size:
            return NotImplemented
        return product(a, b), lambda dc: (product(dc, b.mT), product(a.mT, dc))

    return matmul


matmul_naive = as_matmul(naive, (32, 8), lambda m, n: (blocks(m, 32), blocks(n, 8)))
matmul_coalesced = as_matmul(coalesced, (32, 8), lambda m, n: (blocks(n, 32), blocks(m, 8)))
matmul_tiled = as_matmul(tiled, (TILE, TILE), lambda m, n: (blocks(n, TILE), blocks(m, TILE)))
matmul_registers = as_matmul(registers, (TILE, TILE), lambda m, n: (blocks(n, BIG), blocks(m, BIG)))
