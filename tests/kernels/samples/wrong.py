"""Kernels that compile, and are wrong."""

from minibert_kernels.gpu import cuda, float32, int32
from tests.kernels.samples.sample import FULL, blank, collector, ramp

SAMPLES = []


def wrong(verdict, says, *launch):
    return collector(SAMPLES)(*launch, verdict=verdict, says=says)


@wrong("race", "safe only against other atomics", (1, 8), blank(1))
def every_thread_clears_the_sum(y):
    y[0] = 0
    cuda.atomic.add(y, 0, 1)


@wrong("race", "blocks run in any order", (2, 4), blank(1))
def every_block_clears_the_sum(y):
    if cuda.threadIdx.x == 0:
        y[0] = 0
    cuda.syncthreads()
    cuda.atomic.add(y, 0, 1)


@wrong("race", "reads n[0]", (1, 40), blank(1, dtype="i4"), blank(40))
def reading_the_counter_for_a_slot(n, y):
    cuda.atomic.add(n, 0, 1)
    y[n[0] - 1] = 1


@wrong("race", "reads y[0]", (1, 4), blank(1, dtype="i4"))
def a_compare_and_swap_that_is_not_retried(y):
    old = y[0]
    cuda.atomic.cas(y, 0, old, old + 1)


@wrong("race", "only with cuda.threadfence()", (2, 2), blank(1, dtype="i4"), blank(1))
def a_lock_without_a_fence(lock, y):
    while cuda.atomic.cas(lock, 0, 0, 1) != 0:
        pass
    y[0] += 1
    cuda.atomic.exch(lock, 0, 0)


@wrong("race", "blocks run in any order", (2, 2), blank(1, dtype="i4"), blank(1))
def a_lock_whose_fence_is_for_one_block(lock, y):
    while cuda.atomic.cas(lock, 0, 0, 1) != 0:
        pass
    y[0] += 1
    cuda.threadfence_block()
    cuda.atomic.exch(lock, 0, 0)


@wrong("race", "reads parts[0]", (3, 1), blank(3), blank(1, dtype="i4"), blank(1))
def taking_the_highest_block_for_the_last(parts, tickets, y):
    parts[cuda.blockIdx.x] = 1
    cuda.threadfence()
    cuda.atomic.add(tickets, 0, 1)
    if cuda.blockIdx.x == 2:
        y[0] = sum(parts)


@wrong("race", "no barrier", (1, 2), blank(2), blank(1))
def taking_a_fence_for_a_barrier(x, y):
    x[cuda.grid(1)] = 1
    cuda.threadfence()
    if cuda.grid(1) == 1:
        y[0] = x[0]


@wrong("race", "which thread (1, 0, 0)", (1, 3), blank(1), blank(3))
def a_syncwarp_that_leaves_out_one_reader(x, y):
    t = cuda.threadIdx.x
    y[t] = x[0]
    if t != 1:
        cuda.syncwarp(0b101)
    if t == 2:
        x[0] = 1


@wrong("race", "no barrier", (1, 32), blank(32))
def taking_a_shuffle_for_a_barrier(y):
    tile, t = cuda.shared.array(32, int32), cuda.threadIdx.x
    tile[t] = t
    y[t] = tile[cuda.shfl_xor_sync(FULL, t, 1)]


@wrong("race", "all start at the same address", (1, 4, 0, 32), blank(4))
def dynamic_arrays_that_overlap(y):
    values = cuda.shared.array(0, float32)
    numbers = cuda.shared.array(0, int32)
    values[cuda.threadIdx.x] = y[0]
    numbers[3 - cuda.threadIdx.x] = cuda.threadIdx.x


@wrong("race", "writes y[0]", (1, 4), ramp(4), blank(1))
def threads_that_store_different_truths(x, y):
    y[0] = x[cuda.grid(1)] > 1


@wrong("out of bounds", "[blocks, threads, 0, bytes]", (1, 4), blank(4))
def dynamic_memory_that_the_launch_left_out(y):
    cuda.shared.array(0, float32)[cuda.threadIdx.x] = y[0]


@wrong("out of bounds", "in bytes, not elements", (1, 4, 0, 4), blank(4))
def dynamic_memory_counted_in_elements(y):
    cuda.shared.array(0, float32)[cuda.threadIdx.x] = y[0]


@wrong("race", "writes y[0]", (1, 4), blank(4), blank(1))
def threads_whose_data_happen_to_be_equal(x, y):
    value = -x[cuda.grid(1)]
    y[0] = value


@wrong("race", "writes y[2, 1]", (1, 2), blank(3, 4))
def a_race_through_a_view(y):
    y.T[1][::-1][0] = cuda.grid(1)


@wrong("uninitialised", "tile[1, 2]", (1, 1), blank(1))
def reading_a_row_that_was_not_written(y):
    tile = cuda.shared.array((2, 4), float32)
    y[0] = tile[1, 2:].sum()


@wrong("out of bounds", "x[-1]", (1, 4), ramp(4), blank(4))
def a_stencil_that_adds_a_negative_offset(x, y):
    reach = 1
    y[cuda.grid(1)] = x[-reach + cuda.grid(1)]


@wrong("out of bounds", "x[-1], but its shape is (4,); a guard may", (1, 4), ramp(4), blank(4))
def a_stencil_without_its_edge(x, y):
    y[cuda.grid(1)] = x[cuda.grid(1) - 1]


@wrong("out of bounds", "y[-1]", (1, 1), ramp(4), blank(4))
def using_the_mark_for_not_found(x, y):
    found = -1
    for i in range(x.size):
        if x[i] > 9:
            found = i
    y[found] = 1


@wrong("out of bounds", "x[2]", (1, 3), ramp(2, 3), blank(3))
def a_row_past_the_end(x, y):
    y[cuda.grid(1)] = x[cuda.grid(1)][0]


@wrong("uninitialised", "bins[0]", (1, 4), blank(1))
def a_histogram_that_was_not_cleared(y):
    bins = cuda.shared.array(2, int32)
    cuda.atomic.add(bins, 0, y[0])


@wrong("uninitialised", "'value'", (1, 4), ramp(3), blank(4))
def a_variable_that_some_threads_never_set(x, y):
    if cuda.grid(1) < x.size:
        value = x[cuda.grid(1)]
    y[cuda.grid(1)] = value


@wrong("uninitialised", "shuffle from lane 16", (1, 16), ramp(16), blank(16))
def adding_lanes_that_are_not_there(x, y):
    y[cuda.laneid] = max(x[0], 1 + cuda.shfl_down_sync(FULL, x[cuda.laneid], 16))


@wrong("divergent barrier", "waits at line", (1, 32), blank(32))
def a_vote_that_half_the_mask_skips(y):
    if cuda.laneid < 16:
        y[cuda.laneid] = cuda.any_sync(FULL, True)
    cuda.syncthreads()


@cuda.jit(device=True)
def wait():
    cuda.syncthreads()


@wrong("divergent barrier", "in the call at", (1, 4), blank(1))
def one_barrier_called_from_two_branches(y):
    if cuda.threadIdx.x % 2:
        wait()
        y[0] = 1
    else:
        wait()


@wrong("divergent barrier", "not in its own mask", (1, 32), blank(32))
def a_mask_that_is_too_short(y):
    y[cuda.laneid] = cuda.shfl_sync(0xFFFF, cuda.laneid, 0)


@wrong("divergent barrier", "some have ended", (2, 2), blank(1))
def a_grid_barrier_that_one_block_skips(y):
    if cuda.blockIdx.x == y[0]:
        cuda.cg.this_grid().sync()


@wrong("endless loop", "has not changed", (1, 1), blank(1))
def a_loop_without_a_test(y):
    while True:
        pass


@wrong("endless loop", "has not changed", (1, 1), blank(1))
def a_flag_that_is_never_lowered(y):
    busy = not y[0]
    while busy:
        pass


@wrong("endless loop", "has not changed", (1, 4), ramp(8), blank(4))
def a_forgotten_increment(x, y):
    i, total = cuda.grid(1), 0.0
    while i < x.size:
        total += x[i]
    y[cuda.grid(1)] = total


@wrong("endless loop", "has not changed", (1, 1), ramp(8), blank(1))
def a_forgotten_increment_round_a_for(x, y):
    i = 0
    while i < 2:
        for j in range(x.size):
            y[0] += x[j]


@wrong("endless loop", "has not changed", (1, 8), blank(1))
def halving_down_to_zero_and_beyond(y):
    half = cuda.blockDim.x
    while half >= 0:
        cuda.syncthreads()
        half //= 2


@wrong("endless loop", "has not changed", (2, 2), blank(1, dtype="i4"))
def a_lock_that_is_never_given_back(lock):
    while cuda.atomic.cas(lock, 0, 0, 1) != 0:
        pass


@wrong("error", "divided by zero", (1, 2), blank(2))
def a_remainder_by_the_thread_number(y):
    y[cuda.grid(1)] = 8 % cuda.grid(1)


@wrong("error", "AssertionError", (1, 2), blank(2))
def raising(y):
    if y[0] == 0:
        raise AssertionError


def idle(y):
    y[0] = 0


wrong("launch", "whole numbers", (2.0, 1), blank(1))(idle)
wrong("launch", "one to three", ((1, 1, 1, 1), 1), blank(1))(idle)
wrong("launch", "256 is no stream", (1, 1, 256), blank(1))(idle)
wrong("launch", "up to 49,152", (1, 1, 0, 50_000), blank(1))(idle)
