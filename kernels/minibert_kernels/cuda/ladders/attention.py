"""The attention ladder: three kernels with the scores in global memory, then one without."""

import math
from itertools import pairwise

import numpy as np

from minibert_kernels.cuda.ladders.arrays import OnDevice, output, read_only
from minibert_kernels.cuda.ladders.flash import TILE, fold, kept, kernels_for
from minibert_kernels.cuda.ladders.matmul import matmul_registers
from minibert_kernels.cuda.ladders.softmax import softmax_online
from minibert_kernels.gpu import cuda, float32, uint32
from minibert_kernels.interface import Array, Noise, Result, blocks, covers, dropout_constants

_LARGEST_HEAD = 64  # whose four tiles still fit in shared memory


@cuda.jit
def drop(x: OnDevice, keys: OnDevice, threshold: int, scale: float, y: OnDevice) -> None:
    key, query, head = cuda.grid(3)
    if query < x.shape[1] and key < x.shape[2]:
        factor = kept(fold(keys[query], head), key, threshold, scale)
        y[head, query, key] = x[head, query, key] * factor


def _one_sequence(qkv: Array, heads: int, noise: Noise) -> Result:
    t = len(qkv)
    q, k, v = qkv.reshape(t, 3, heads, -1).transpose(1, 2, 0, 3)  # (A, T, D)
    root = 1 / math.sqrt(q.shape[-1])

    def dropout(x: Array) -> Array:
        if noise is None:
            return x
        y = output(x, *x.shape)
        drop[(blocks(t, 32), blocks(t, 4), heads), (32, 4)](read_only(x), *_mask(noise, t), y)
        return y

    scores, scores_backward = matmul_registers(q * root, k.mT)  # writes T x T,
    weights, softmax_backward = softmax_online(scores)  # reads it twice and writes it again,
    y, average_backward = matmul_registers(dropout(weights), v)  # and reads it once more

    def backward(dy: Array) -> Array:
        ddropped, dv = average_backward(dy.reshape(t, heads, -1).swapaxes(0, 1))
        dq, dk = scores_backward(softmax_backward(dropout(ddropped)))
        return np.stack([dq * root, dk.mT, dv]).transpose(2, 0, 1, 3).reshape(t, -1)

    return y.swapaxes(0, 1).reshape(t, -1), backward


def attention_separate(
    qkv: Array, lengths: Array, heads: int, noise: Noise = None, **options: object
) -> Result:
    """Rung 1: matmul, softmax and matmul, each the top of its own ladder, for each sequence."""
    if _is_special(qkv, options):
        return NotImplemented
    spans = [slice(*span) for span in pairwise([0, *np.cumsum(lengths).tolist()])]
    ys, backwards = zip(
        *(_one_sequence(qkv[s], heads, noise and (noise[0], noise[1][s])) for s in spans)
    )
    return np.concatenate(ys), lambda dy: np.concatenate(
        [f(dy[s]) for f, s in zip(backwards, spans)]
    )


@covers("scaled_dot_product_attention", "matmul", "softmax", "dropout")
def attention_flash(
    qkv: Array, lengths: Array, heads: int, noise: Noise = None, **options: object
) -> Result:
    """Rung 2: one kernel forward, in flash.py."""
    n, d = len(qkv), qkv.shape[1] // (3 * heads)
    if _is_special(qkv, options) or d > _LARGEST_HEAD:
        return NotImplemented
    forward, *backwards = kernels_for(d)
    shape = (blocks(int(lengths.max()), TILE), heads, len(lengths)), TILE
    bounds = read_only(np.concatenate([[0], np.cumsum(lengths)]))
    shared = read_only(qkv.reshape(n, 3, heads, d)), bounds, *_mask(noise, n)
    y, stats = output(qkv, n, 1, heads, d), output(qkv, 3, heads, n)
    forward[shape](*shared, y, stats)

    def backward(dy: Array) -> Array:
        dy, dqkv = dy.reshape(y.shape), output(qkv, n, 3, heads, d)
        stats[2] = (dy * y).sum(axis=(1, 3)).T
        for kernel in backwards:
            kernel[shape](*shared, read_only(dy), read_only(stats), dqkv)
        return dqkv.reshape(n, -1)

    return y.reshape(n, -1), backward


def _is_special(qkv: Array, options: dict[str, object]) -> bool:
    """Masks, causal attention and recording the weights are left to the reference."""
    return qkv.dtype != float32 or any(v is not None and v is not False for v in options.values())


def _mask(noise: Noise, n: int) -> tuple[Array, int, float]:
    threshold, scale = dropout_constants(noise)
    keys = noise[1] if noise else np.zeros(n, np.uint32)
    return read_only(keys), uint32(threshold), float32(scale)
