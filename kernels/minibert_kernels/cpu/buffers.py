"""Recycle the memory of large arrays.

Fresh memory faults on its first touch of every page, which can cost more than the kernel that
fills it. A block is lent out again only when no array refers to it any more.
"""

import bisect
import ctypes
import math
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from minibert_kernels.interface import Array

_SMALL = 4096  # floats; malloc serves these well
_GUARD, _CANARY = 256, np.float32(-7.25e33)
_word_at = ctypes.c_ssize_t.from_address


def address_of(array: Array) -> int:
    """It is the first field of NumPy's C struct. Asking for it takes eight times as long."""
    return _word_at(id(array) + object.__basicsize__).value


def aligned(size: int) -> Array:
    """Floats that start on a cache line."""
    memory = np.empty(size + 16, np.float32)
    start = -address_of(memory) % 64 // 4
    return memory[start : start + size]


def lasting(shape: tuple[int, ...]) -> Array:
    """An array that is kept for long, and so is not worth a block that may be too large."""
    return aligned(math.prod(shape)).reshape(shape)


class _Block:
    def __init__(self, size: int) -> None:
        self.size, self.memory = size, aligned(size).data
        self.loan: Callable[[], Array | None] = lambda: None


_blocks: list[_Block] = []  # by size
_lock = threading.Lock()
_guarded: list[Array] | None = None


def empty(shape: tuple[int, ...]) -> Array:
    size = math.prod(shape)
    if _guarded is not None:
        _guarded.append(np.full(size + 2 * _GUARD, _CANARY))
        _guarded[-1][_GUARD:-_GUARD] = np.nan
        return _guarded[-1][_GUARD:-_GUARD].reshape(shape)
    if size < _SMALL:
        return np.empty(shape, np.float32)
    with _lock:
        block = _idle_block(size)
        # Every view of this array keeps it alive, so one weak reference watches them all.
        loan = np.frombuffer(block.memory, np.float32, size)
        block.loan = weakref.ref(loan)
    return loan.reshape(shape)


def renew_lock() -> None:
    global _lock
    _lock = threading.Lock()


def _idle_block(size: int) -> _Block:
    for block in _blocks[bisect.bisect_left(_blocks, size, key=_size) :]:
        if block.size > 3 * size:
            break
        if block.loan() is None:
            return block
    # The new block replaces one that it has outgrown, so that changing shapes do not pile up.
    outgrown = [b for b in _blocks if size / 3 < b.size < size and b.loan() is None]
    if outgrown:
        _blocks.remove(outgrown[-1])
    block = _Block(size + size // 16)
    bisect.insort(_blocks, block, key=_size)
    return block


def _size(block: _Block) -> int:
    return block.size


@contextmanager
def checking() -> Iterator[None]:
    """Fill every new buffer with NaN, and fence it, to expose missed and stray writes."""
    global _guarded
    fenced: list[Array] = []
    _guarded = fenced
    try:
        yield
    finally:
        _guarded = None
    if any((x[:_GUARD] != _CANARY).any() or (x[-_GUARD:] != _CANARY).any() for x in fenced):
        raise RuntimeError("a kernel wrote outside its buffer")
