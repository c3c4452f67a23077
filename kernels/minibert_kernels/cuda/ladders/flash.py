"""FlashAttention (Dao et al., 2022), in its plainest form: a thread for each token of each head.

Keys and values pass through shared memory a tile at a time. A query's softmax is online, and its
output is rescaled along with its sum, so the T x T scores are never stored. Backward computes them
again from each query's final maximum and sum. `qkv` is (N, 3, A, D), and sequence s is the rows
bounds[s] to bounds[s + 1].
"""

import functools
import math
from typing import Any

from minibert_kernels.cuda.ladders.arrays import OnDevice
from minibert_kernels.cuda.ladders.softmax import LOWEST
from minibert_kernels.gpu import cuda, float32, uint32

TILE = 32  # tokens in a tile, and threads in a block
Q, K, V = range(3)


@cuda.jit(device=True)
def fold(key: int, number: int) -> int:
    """The reference's hash. Numba widens integers to 64 bits, so every step is cast back."""
    x = uint32(key + uint32(number) * uint32(0x9E3779B9))
    x = uint32(uint32(x ^ (x >> uint32(16))) * uint32(0x85EBCA6B))
    x = uint32(uint32(x ^ (x >> uint32(13))) * uint32(0xC2B2AE35))
    return uint32(x ^ (x >> uint32(16)))


@cuda.jit(device=True)
def kept(query_key: int, position: int, threshold: int, scale: float) -> float:
    """What dropout multiplies the weight of one query and key by."""
    return scale if threshold == 0 or fold(query_key, position) >= threshold else float32(0)


@functools.cache
def kernels_for(d: int) -> tuple[Any, Any, Any]:
    """An array's size in a kernel must be known when it compiles, so each D has its own."""
    root, padded = float32(1 / math.sqrt(d)), d | 1  # an odd row length spreads rows over the banks

    @cuda.jit(device=True)
    def load(tile: OnDevice, x: OnDevice, part: int, start: int, end: int) -> None:
        """The block copies up to TILE tokens together, neighbours taking neighbouring floats."""
        for at in range(cuda.threadIdx.x, min(TILE, end - start) * d, TILE):
            tile[at // d, at % d] = x[start + at // d, part, cuda.blockIdx.y, at % d]

    @cuda.jit(device=True)
    def store(x: OnDevice, tile: OnDevice, part: int, start: int, end: int) -> None:
        for at in range(cuda.threadIdx.x, min(TILE, end - start) * d, TILE):
            x[start + at // d, part, cuda.blockIdx.y, at % d] = tile[at // d, at % d]

    @cuda.jit(device=True)
    def dot(a: OnDevice, i: int, b: OnDevice, j: int) -> float:
        total = float32(0)
        for f in range(d):
            total += a[i, f] * b[j, f]
        return total

    @cuda.jit
    def forward(
        qkv: OnDevice, bounds: OnDevice, keys: OnDevice, threshold: int, scale: float,
        y: OnDevice, stats: OnDevice,
    ) -> None:  # fmt: skip
        q = cuda.shared.array((TILE, padded), float32)
        k = cuda.shared.array((TILE, d), float32)
        v = cuda.shared.array((TILE, d), float32)
        out = cuda.local.array(d, float32)
        first, end = bounds[cuda.blockIdx.z], bounds[cuda.blockIdx.z + 1]
        top, me, head = first + cuda.blockIdx.x * TILE, cuda.threadIdx.x, cuda.blockIdx.y
        if top >= end:  # the whole block leaves, so no barrier is left waiting
            return
        active, peak, total = top + me < end, LOWEST, float32(0)
        key = fold(keys[min(top + me, end - 1)], head)
        load(q, qkv, Q, top, end)
        for f in range(d):
            out[f] = float32(0)
        for start in range(first, end, TILE):
            load(k, qkv, K, start, end)
            load(v, qkv, V, start, end)
            cuda.syncthreads()
            for j in range(min(TILE, end - start) if active else 0):
                score = dot(q, me, k, j) * root
                higher = max(peak, score)
                shrink, weight = math.exp(peak - higher), math.exp(score - higher)
                peak, total = higher, total * shrink + weight
                weight *= kept(key, start + j - first, threshold, scale)
                for f in range(d):
                    out[f] = out[f] * shrink + weight * v[j, f]
            cuda.syncthreads()
        if active:
            stats[0, head, top + me], stats[1, head, top + me] = peak, total
            for f in range(d):
                q[me, f] = out[f] / total  # by way of shared memory, to write it coalesced
        cuda.syncthreads()
        store(y, q, 0, top, end)

    def backward_for(own_keys: bool) -> Any:
        """dQ sums over keys, and dK and dV over queries. Two launches, so no two threads collide.

        A thread owns a query and visits the keys, or the other way round. stats[2] is the sum of
        dy * y, which equals that of weights * dweights in softmax's backward.
        """

        @cuda.jit
        def backward(
            qkv: OnDevice, bounds: OnDevice, keys: OnDevice, threshold: int, scale: float,
            dy: OnDevice, stats: OnDevice, dqkv: OnDevice,
        ) -> None:  # fmt: skip
            q = cuda.shared.array((TILE, padded), float32)
            k = cuda.shared.array((TILE, padded), float32)
            v = cuda.shared.array((TILE, padded), float32)
            do = cuda.shared.array((TILE, padded), float32)
            grad = cuda.local.array(d, float32)  # dQ, or dK
            dv = cuda.local.array(d, float32)
            first, end = bounds[cuda.blockIdx.z], bounds[cuda.blockIdx.z + 1]
            top, me, head = first + cuda.blockIdx.x * TILE, cuda.threadIdx.x, cuda.blockIdx.y
            if top >= end:
                return
            for f in range(d):
                grad[f] = dv[f] = float32(0)
            for start in range(first, end, TILE):
                queries_at, keys_at = (start, top) if own_keys else (top, start)
                if start == first or own_keys:
                    load(q, qkv, Q, queries_at, end)
                    load(do, dy, 0, queries_at, end)
                if start == first or not own_keys:
                    load(k, qkv, K, keys_at, end)
                    load(v, qkv, V, keys_at, end)
                cuda.syncthreads()
                for other in range(min(TILE, end - start) if top + me < end else 0):
                    i, j = (other if own_keys else me), (me if own_keys else other)
                    query = queries_at + i
                    weight = math.exp(dot(q, i, k, j) * root - stats[0, head, query])
                    weight /= stats[1, head, query]
                    factor = kept(fold(keys[query], head), keys_at + j - first, threshold, scale)
                    dscore = weight * (dot(do, i, v, j) * factor - stats[2, head, query]) * root
                    for f in range(d):
                        if own_keys:
                            grad[f] += dscore * q[i, f]
                            dv[f] += weight * factor * do[i, f]
                        else:
                            grad[f] += dscore * k[j, f]
                cuda.syncthreads()
            for f in range(d):
                k[me, f], v[me, f] = grad[f], dv[f]
            cuda.syncthreads()
            store(dqkv, k, K if own_keys else Q, top, end)
            if own_keys:
                store(dqkv, v, V, top, end)

        return backward

    return forward, backward_for(False), backward_for(True)
