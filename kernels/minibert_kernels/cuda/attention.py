"""The operation of source/attention.cu."""

import numpy as np

from minibert_kernels.cuda.launch import dense, empty, module, suits, upload
from minibert_kernels.cuda.rows import noise_arguments
from minibert_kernels.interface import Array, Noise, Result

_OWN, _THREADS = 64, 128  # as in the source
_LARGEST_HEAD = 64  # whose tiles still fit in a block's 48 kB of shared memory


def attention(
    mixed: bool,
    qkv: Array,
    lengths: Array,
    heads: int,
    noise: Noise = None,
    *,
    causal: bool = False,
    mask: Array | None = None,
    record: list[Array] | None = None,
) -> Result:
    n, d = int(lengths.sum()), qkv.shape[-1] // (3 * heads)
    if mask is not None or record is not None or not suits(qkv, 2) or d > _LARGEST_HEAD:
        return NotImplemented
    kernels = module("attention.cu", D=-(-d // 8) * 8, MIXED=int(mixed))
    grid = len(lengths), heads, -(-int(lengths.max()) // _OWN)
    bounds = upload([0, *np.cumsum(lengths)])
    shared = dense(qkv, (n, 3 * heads * d)), bounds, d, causal, *noise_arguments(noise, (n,))
    y, stats = empty(n, heads * d), empty(n, heads, 3)
    kernels.launch("attention", grid, _THREADS, y, stats, *shared)

    def backward(dy: Array) -> Array:
        dy, dqkv = dense(dy, y.shape), empty(n, 3 * heads * d)
        kernels.launch("attention_means", -(-n * heads // 4), 4 * 32, stats, dy, y, n * heads, d)
        for name in "attention_dq", "attention_dkv":
            kernels.launch(name, grid, _THREADS, dqkv, dy, stats, *shared)
        return dqkv

    return y, backward
