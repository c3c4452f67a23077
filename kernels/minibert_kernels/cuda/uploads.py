"""Send the host's small arrays of integers to the device: ids, lengths, targets and dropout keys.

Each copy costs the host as much as several launches. So the library says beforehand what a step
will need, and the first kernel that asks for anything has all of it sent together. Arrays are found
by their contents, so a wrong or a missing announcement costs time and never a wrong answer.
"""

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

import cupy
import numpy as np

from minibert_kernels.interface import Array

_Key = tuple[bool, bytes]  # are these rows, to be grouped? And the numbers
_expected: set[_Key] = set()
_arrived: dict[_Key, Array] = {}


class Rows(NamedTuple):
    """Indices into a table, with their repeats grouped for the backward pass."""

    ids: Array
    order: Array  # the places in `ids`, sorted by id
    starts: Array  # of each run of equal ids in `order`, and then its end


def expect(rows: Iterable[Array], others: Iterable[Array]) -> None:
    _arrived.clear()
    _expected.update([(True, _bytes(x)) for x in rows] + [(False, _bytes(x)) for x in others])


def upload(x: Array) -> Array:
    """As int32. Sending does not wait for the device."""
    return _sent((False, _bytes(x)))


def upload_keys(keys: Array) -> Array:
    return upload(keys).view(np.uint32)


def upload_rows(ids: Array, size: int) -> Rows:
    n, words = len(ids), _sent((True, _bytes(in_range(ids, size))))
    return Rows(words[:n], words[n : 2 * n], words[2 * n :])


def in_range(indices: Array, size: int) -> Array:
    """Checked on the host, where it costs no wait: the device would not notice."""
    if indices.min() < 0 or indices.max() >= size:
        raise IndexError(f"an index is outside 0 to {size - 1}")
    return indices


@functools.lru_cache(maxsize=256)
def constant(values: tuple[Any, ...], dtype: type) -> Array:
    """A table that is the same in every step, and so is sent once."""
    return cupy.asarray(np.array(values, dtype))


def _bytes(x: Array) -> bytes:
    return np.asarray(x).astype(np.int32).tobytes()


def _sent(key: _Key) -> Array:
    if (found := _arrived.get(key)) is not None:
        return found
    keys = [*{key, *_expected}]
    _expected.clear()
    parts = [_words(*each) for each in keys]
    ends, together = np.cumsum([len(part) for part in parts]), cupy.asarray(np.concatenate(parts))
    views = {each: together[end - len(part) : end] for each, part, end in zip(keys, parts, ends)}
    if len(views) > 1:
        _arrived.update(views)
    return views[key]


def _words(grouped: bool, data: bytes) -> Array:
    ids = np.frombuffer(data, np.int32)
    if not grouped:
        return ids
    order = np.argsort(ids, kind="stable")
    starts = np.flatnonzero(np.diff(ids[order], prepend=-1, append=-1))
    return np.concatenate([ids, order, starts], dtype=np.int32)
