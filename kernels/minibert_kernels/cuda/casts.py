"""The launches of source/casts.cu."""

import math

from minibert_kernels.cuda.launch import empty, module, threads_for
from minibert_kernels.interface import Array


def narrow(x: Array, element: str, wider: int | None = None) -> Array:
    """A float32 array as `element`s, with zeros added to make its last axis `wider`."""
    y = empty(*x.shape[:-1], wider or x.shape[-1], element=element)
    _launch("narrow_rows", element, y, x, x.shape[-1], y.shape[-1])
    return y


def widen(y: Array, element: str, n: int) -> Array:
    """The first n along the last axis, in float32."""
    x = empty(*y.shape[:-1], n)
    _launch("widen_rows", element, x, y, n, y.shape[-1])
    return x


def _launch(name: str, element: str, to: Array, source: Array, n: int, wider: int) -> None:
    rows, threads = to.size // to.shape[-1], threads_for(wider)
    together = math.gcd(rows, 256 // threads)
    kernels = module("casts.cu", element)
    kernels.launch(name, rows // together, (threads, together), to, source, n, wider)
