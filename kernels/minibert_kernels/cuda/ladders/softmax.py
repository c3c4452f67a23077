"""The softmax ladder, over the rows of a matrix.

Forward needs a row's maximum and its sum, and backward the sum of dy * y. The rungs differ in how
threads work together on those reductions.
"""

import math
from collections.abc import Callable
from typing import Any

from minibert_kernels.cuda.ladders.arrays import OnDevice, output, read_only
from minibert_kernels.gpu import cuda, float32
from minibert_kernels.interface import Array, Result, blocks

BLOCK, WARP, ALL_LANES = 64, 32, 0xFFFFFFFF
LOWEST = float32(-3e38)  # not -inf, because -inf - -inf is NaN


@cuda.jit
def thread_forward(x: OnDevice, y: OnDevice) -> None:
    """Rung 1: a thread for each row. A warp reads 32 rows at once, so nothing is coalesced."""
    row, n = cuda.grid(1), x.shape[1]
    if row < x.shape[0]:
        peak, total = LOWEST, float32(0)
        for j in range(n):
            peak = max(peak, x[row, j])
        for j in range(n):
            total += math.exp(x[row, j] - peak)
        for j in range(n):
            y[row, j] = math.exp(x[row, j] - peak) / total


@cuda.jit
def thread_backward(y: OnDevice, dy: OnDevice, dx: OnDevice) -> None:
    row, n = cuda.grid(1), y.shape[1]
    if row < y.shape[0]:
        mean = float32(0)
        for j in range(n):
            mean += dy[row, j] * y[row, j]
        for j in range(n):
            dx[row, j] = y[row, j] * (dy[row, j] - mean)


@cuda.jit(device=True)
def block_reduce(value: float, maximum: bool) -> float:
    """Combine a value from each of a block's threads, halving their number at each step."""
    partial = cuda.shared.array(BLOCK, float32)
    me, half = cuda.threadIdx.x, BLOCK // 2
    partial[me] = value
    cuda.syncthreads()
    while half:
        if me < half:
            mine, other = partial[me], partial[me + half]
            partial[me] = max(mine, other) if maximum else mine + other
        cuda.syncthreads()
        half //= 2
    result = partial[0]
    cuda.syncthreads()  # the next reduction must not overwrite it too soon
    return result


@cuda.jit
def block_forward(x: OnDevice, y: OnDevice) -> None:
    """Rung 2: a block for each row. Neighbours read neighbours, and meet in shared memory."""
    row, me, n = cuda.blockIdx.x, cuda.threadIdx.x, x.shape[1]
    peak, total = LOWEST, float32(0)
    for j in range(me, n, BLOCK):
        peak = max(peak, x[row, j])
    peak = block_reduce(peak, True)
    for j in range(me, n, BLOCK):
        total += math.exp(x[row, j] - peak)
    total = block_reduce(total, False)
    for j in range(me, n, BLOCK):
        y[row, j] = math.exp(x[row, j] - peak) / total


@cuda.jit
def block_backward(y: OnDevice, dy: OnDevice, dx: OnDevice) -> None:
    row, me, n = cuda.blockIdx.x, cuda.threadIdx.x, y.shape[1]
    mean = float32(0)
    for j in range(me, n, BLOCK):
        mean += dy[row, j] * y[row, j]
    mean = block_reduce(mean, False)
    for j in range(me, n, BLOCK):
        dx[row, j] = y[row, j] * (dy[row, j] - mean)


@cuda.jit(device=True)
def warp_reduce(value: float, maximum: bool) -> float:
    """Lanes 16, 8, 4, 2 and 1 apart swap registers. Every lane ends with the result."""
    for distance in (16, 8, 4, 2, 1):
        other = cuda.shfl_xor_sync(ALL_LANES, value, distance)
        value = max(value, other) if maximum else value + other
    return value


@cuda.jit
def warp_forward(x: OnDevice, y: OnDevice) -> None:
    """Rung 3: a warp for each row. Shuffles need no shared memory, and no barrier."""
    row, me, n = cuda.grid(1) // WARP, cuda.laneid, x.shape[1]
    if row < x.shape[0]:  # true for a whole warp, or for none of it
        peak, total = LOWEST, float32(0)
        for j in range(me, n, WARP):
            peak = max(peak, x[row, j])
        peak = warp_reduce(peak, True)
        for j in range(me, n, WARP):
            total += math.exp(x[row, j] - peak)
        total = warp_reduce(total, False)
        for j in range(me, n, WARP):
            y[row, j] = math.exp(x[row, j] - peak) / total


@cuda.jit
def warp_backward(y: OnDevice, dy: OnDevice, dx: OnDevice) -> None:
    row, me, n = cuda.grid(1) // WARP, cuda.laneid, y.shape[1]
    if row < y.shape[0]:
        mean = float32(0)
        for j in range(me, n, WARP):
            mean += dy[row, j] * y[row, j]
        mean = warp_reduce(mean, False)
        for j in range(me, n, WARP):
            dx[row, j] = y[row, j] * (dy[row, j] - mean)


@cuda.jit
def online_forward(x: OnDevice, y: OnDevice) -> None:
    """Rung 4: maximum and sum in one pass (Milakov and Gimelshein, 2018).

    When the maximum rises, the sum so far is rescaled to it. Backward has one reduction already,
    so it stays as it is.
    """
    row, me, n = cuda.grid(1) // WARP, cuda.laneid, x.shape[1]
    if row < x.shape[0]:
        own_peak, total = LOWEST, float32(0)
        for j in range(me, n, WARP):
            value = x[row, j]
            higher = max(own_peak, value)
            total = total * math.exp(own_peak - higher) + math.exp(value - higher)
            own_peak = higher
        peak = warp_reduce(own_peak, True)
        total = warp_reduce(total * math.exp(own_peak - peak), False)
        for j in range(me, n, WARP):
            y[row, j] = math.exp(x[row, j] - peak) / total


def as_softmax(
    forward: Any, backward: Any, threads: int, rows_per_block: int
) -> Callable[[Array], Result]:
    """The `softmax` operation from the kernels `forward(x, y)` and `backward(y, dy, dx)`."""

    def launch(kernel: Any, *inputs: Array) -> Array:
        matrices = [read_only(x.reshape(-1, x.shape[-1])) for x in inputs]
        result = output(inputs[0], *matrices[0].shape)
        kernel[blocks(len(result), rows_per_block), threads](*matrices, result)
        return result.reshape(inputs[0].shape)

    def softmax(x: Array) -> Result:
        if x.dtype != float32 or not x.size:
            return NotImplemented
        y = launch(forward, x)
        return y, lambda dy: launch(backward, y, dy)

    return softmax


softmax_thread = as_softmax(thread_forward, thread_backward, BLOCK, BLOCK)
softmax_block = as_softmax(block_forward, block_backward, BLOCK, 1)
softmax_warp = as_softmax(warp_forward, warp_backward, BLOCK, BLOCK // WARP)
softmax_online = as_softmax(online_forward, warp_backward, BLOCK, BLOCK // WARP)
