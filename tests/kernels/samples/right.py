"""Right kernels: memory, barriers, warps and atomics."""

import math

import numpy as np

from minibert_kernels.gpu import cuda, float32, int32, uint32
from tests.kernels.samples.sample import FULL, blank, collector, ramp

SAMPLES = []
right = collector(SAMPLES)
TAPS = np.float32([3, -1, 2])
LANES = np.arange(32)


@cuda.jit(device=True)
def blur(row, at, scale=1):
    taps, total = cuda.const.array_like(TAPS), float32(0)
    for offset, tap in enumerate(taps):
        total += tap * row[at + offset]
    return total * scale, row[-1]


@right((1, (2, 2)), ramp(2, 4), blank(2, 2, 2), gives=[[[6, 3], [14, 3]], [[38, 7], [46, 7]]])
def a_device_function_with_constant_memory(x, y):
    i, j = cuda.grid(2)
    y[i, j, :] = blur(x[i], j, scale=2)[0]
    y[i][j][1] = blur(x[i], j)[1]


@right((1, 1), ramp(3, 4), blank(6), gives=[9, 28, 1621, 38, 2, 7])
def views_and_attributes(x, y):
    def last(row):
        return row[cuda.blockDim.x * len(row) - 1]

    y[0] = last(x.T[1])
    for a, b in zip(x[::2, 1], x[..., 3]):
        y[1] += a + b + 4
    y[2] = 100 * x.strides[0] + x.size + x.ndim + x.itemsize + x.shape[0]
    y[3] = x[2].sum()
    first, second = x[0, 2:]
    y[4:] = first, second + float32(4)


@right((2, 8, 0, 64), ramp(16), blank(16), gives=np.repeat([7, 15], 8))
def dynamic_shared_memory_of_two_types(x, y):
    values = cuda.shared.array(0, float32)[:8]
    numbers, t = cuda.shared.array(0, int32)[8:], cuda.threadIdx.x
    values[t], numbers[t] = x[cuda.grid(1)], 7 - t
    cuda.syncthreads()
    y[cuda.grid(1)] = values[numbers[t]] + t


@right((1, 8), ramp(8), blank(8), gives=np.cumsum(ramp(8)))
def a_scan_that_swaps_its_buffers(x, y):
    old, new = cuda.shared.array(8, float32), cuda.shared.array(8, float32)
    t, reach = cuda.threadIdx.x, 1
    old[t] = x[t]
    while reach < cuda.blockDim.x:
        cuda.syncthreads()
        new[t] = old[t] + old[t - reach] if t >= reach else old[t]
        old, new, reach = new, old, reach * 2
    y[t] = old[t]


@right((1, 3), -ramp(3, 4), blank(3), gives=[-2, -6, -10])
def sorting_in_local_memory(x, y):
    own, i = cuda.local.array(4, float32), cuda.grid(1)
    for n in range(4):
        at = n
        while at > 0 and own[at - 1] > x[i, n]:
            own[at] = own[at - 1]
            at -= 1
        own[at] = x[i, n]
    y[i] = own[1]


@right((1, 40), blank(40, 3), gives=[14, 1, 0])
def barriers_that_vote(y):
    t = cuda.threadIdx.x
    y[t, 0] = cuda.syncthreads_count(int(t % 3 == 0))
    y[t, 1] = cuda.syncthreads_or(int(t == 39))
    y[t, 2] = cuda.syncthreads_and(t)


@right((1, 64), ramp(64), blank(1), gives=2016)
def a_reduction_that_ends_in_one_warp(x, y):
    sums, t = cuda.shared.array(64, float32), cuda.threadIdx.x
    sums[t] = x[t]
    cuda.syncthreads()
    if t < 32:
        for half in [32, 16, 8, 4, 2, 1]:
            if t < half:
                sums[t] += sums[t + half]
            cuda.syncwarp()
    if t == 0:
        y[0] = sums[0]


@right((1, 32), blank(32), gives=LANES ^ 1)
def half_warps_that_synchronise_apart(y):
    tile, t = cuda.shared.array(32, int32), cuda.laneid
    tile[t] = t
    cuda.syncwarp(0xFFFF << (t & 16))
    y[t] = tile[t ^ 1]


SHUFFLED = [LANES * 0 + 3, LANES - 2 * (LANES > 1), LANES + 30 * (LANES < 2), LANES ^ 5]


@right((1, 32), ramp(32), blank(4, 32), gives=SHUFFLED)
def shuffles(x, y):
    t = cuda.threadIdx.x
    y[0, t] = cuda.shfl_sync(FULL, t, 35)
    y[1, t] = cuda.shfl_up_sync(FULL, x[t], 2)
    y[2, t] = cuda.shfl_down_sync(FULL, x[t] * 1.0, 30)
    y[3, t] = cuda.shfl_xor_sync(-1, cuda.grid(1), 5)


@right((1, 32), ramp(20), blank(1), gives=190)
def shuffling_from_idle_lanes_and_ignoring_them(x, y):
    t = cuda.threadIdx.x
    mask = cuda.ballot_sync(FULL, t < x.size)
    if t < x.size:
        total = x[t]
        for distance in (16, 8, 4, 2, 1):
            more = total + cuda.shfl_down_sync(mask, total, distance)
            total = more if t + distance < x.size else total
        if t == 0:
            y[0] = total


@right((1, 32), blank(8, dtype="i8"), gives=[-(2**31) + 1, 1, 0, 1, 0xF0, 0, 31, 0xFF])
def votes_and_matches(y):
    t = cuda.threadIdx.x
    ballot = cuda.ballot_sync(FULL, t % 31 == 0)
    some, every = cuda.any_sync(FULL, t == 9), cuda.all_sync(FULL, t)
    alike, peers = cuda.eq_sync(FULL, t > 40), cuda.match_any_sync(FULL, t // 4)
    _, same = cuda.match_all_sync(FULL, t // 4)
    if t < 8:
        active = cuda.activemask()
        if t == 5:
            y[0], y[1], y[2], y[3], y[4], y[5] = ballot, some, every, alike, peers, same
            y[6], y[7] = cuda.lanemask_lt(), active


@right((2, 5), blank(9, dtype="u4"), gives=[45, 2**32 - 10, 9, 0, 0, 1023, 1, 2, 3])
def integer_atomics(y):
    i = cuda.grid(1)
    cuda.atomic.add(y, 0, i)
    cuda.atomic.sub(y, 1, 1)
    cuda.atomic.max(y, 2, i)
    cuda.atomic.min(y, 3, i)
    cuda.atomic.and_(y, 4, i)
    cuda.atomic.or_(y, 5, 1 << i)
    cuda.atomic.xor(y, 6, i)
    cuda.atomic.inc(y, 7, 3)
    cuda.atomic.dec(y, 8, uint32(12))


@right((1, 3), np.float32([2, np.nan, 5]), np.float32([[0, 9], [np.nan, np.nan]]), gives=[[5, 2]])
def float_atomics_and_nan(x, y):
    value = x[cuda.grid(1)]
    cuda.atomic.max(y, (0, 0), value)
    cuda.atomic.min(y[0], 1, value)
    cuda.atomic.nanmax(y, (1, 0), value)
    cuda.atomic.nanmin(y, (1, 1), value)


@right((2, 40), ramp(80, dtype="u1"), blank(4, dtype="i4"), gives=20)
def a_histogram_in_shared_memory(x, y):
    bins, t = cuda.shared.array(4, int32), cuda.threadIdx.x
    if t < 4:
        bins[t] = 0
    cuda.syncthreads()
    cuda.atomic.add(bins, x[cuda.grid(1)] * 13 // 260, 1)
    cuda.syncthreads()
    if t < 4:
        cuda.atomic.add(y, t, bins[t])


@right((2, 3), np.int64([1]), gives=720)
def a_product_by_compare_and_swap(y):
    old = y[0]
    while True:
        found = cuda.atomic.cas(y, 0, old, old * (cuda.grid(1) + 1))
        if found == old:
            break
        old = found


@right((3, 4), blank(1, dtype="i4"), blank(1), gives=66)
def a_lock(lock, y):
    while cuda.atomic.compare_and_swap(lock, 0, 1) != 0:
        cuda.nanosleep(10)
    cuda.threadfence()
    y[0] += cuda.grid(1)
    cuda.threadfence()
    cuda.atomic.exch(lock, 0, 0)


@right((3, 4), blank(12), blank(1, dtype="i4"), blank(1), gives=66)
def the_last_block_adds_up(parts, tickets, y):
    parts[cuda.grid(1)] = cuda.grid(1)
    cuda.threadfence()
    cuda.syncthreads()
    if cuda.threadIdx.x == 0 and cuda.atomic.add(tickets, 0, 1) == cuda.gridDim.x - 1:
        y[0] = sum(parts)


@right((2, 8), ramp(16), blank(1), gives=1)
def many_threads_raise_one_flag(x, found):
    if x[cuda.grid(1)] > 3:
        found[0] = 1


@right((2, 4), blank(3), gives=[-np.inf, 0.5, -6], executed=False)
def many_threads_store_a_constant_that_is_worked_out(y):
    half = float32(0.5)
    y[0] = -math.inf
    y[1] = half
    y[2] = -2 * len(TAPS)


@right((1, 4), ramp(4), blank(4, 3), gives=[[3], [2], [1], [0]])
def counting_from_the_end(x, y):
    i = cuda.grid(1)
    back = -(i + 1)
    y[i, 0] = x[-i - 1]
    y[i, 1] = x[-1 - i]
    y[i, 2] = x[back]


@right((1, 1), ramp(2), blank(1), gives=15_000)
def a_long_for_in_a_while(x, y):
    done = False
    while not done:
        for _ in range(15_000):
            y[0] += x[1]
        done = True


@right((1, 1), blank(1), gives=10_000)
def a_flag_that_is_worked_out_from_a_counter(y):
    done, turns = False, 0
    while not done:
        turns += 1
        y[0] += 1
        done = turns == 10_000


@right((2, 2), blank(1, dtype="i4"), blank(2), gives=[8, 7], executed=False)
def waiting_for_a_later_block(ready, y):
    if cuda.grid(1) == 3:
        y[1] = 7
        cuda.threadfence()
        cuda.atomic.exch(ready, 0, 1)
    elif cuda.grid(1) == 0:
        while cuda.atomic.add(ready, 0, 0) == 0:
            pass
        y[0] = y[1] + 1


@right((3, 2), blank(6), blank(6), gives=[5, 4, 3, 2, 1, 0], executed=False)
def a_barrier_for_the_whole_grid(x, y):
    i, grid = cuda.grid(1), cuda.cg.this_grid()
    x[i] = i
    grid.sync()
    y[i] = x[cuda.gridsize(1) - 1 - i]


@right((2, 32), blank(1), gives=2 * 496)
def rotate_and_add(total):
    ring, me = cuda.shared.array(32, float32), cuda.threadIdx.x
    ring[me] = me
    cuda.syncwarp()
    cuda.atomic.add(total, 0, ring[(me + 1) % 32])


@right((1, 4), ramp(3), blank(3), gives=-ramp(3))
def negate(x, y):
    if cuda.grid(1) < len(y):
        y[cuda.grid(1)] = -x[cuda.grid(1)]


def transpose_through(width):
    def transpose(x, y):
        tile, (i, j) = cuda.shared.array((32, width), float32), cuda.grid(2)
        tile[j, i] = x[j, i]
        cuda.syncthreads()
        y[j, i] = tile[i, j]

    return cuda.jit(transpose)


right((1, (8, 8)), ramp(8, 8), blank(8, 8), gives=ramp(8, 8).T)(transpose_through(33).py_func)
