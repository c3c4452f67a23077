"""Build a translated kernel with the system's C++ compiler, and launch it."""

import ctypes
import functools
import hashlib
import subprocess
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.lib.array_utils import byte_bounds

from minibert.data.files import atomic
from tests.kernels.ptx.translate import Translation

HERE = Path(__file__).parent
BUILDS = HERE / "__pycache__/builds"
FLAGS = "-Og -w -std=c++17 -fwrapv -fno-strict-aliasing -ffp-contract=off -fPIC"
# What a parameter must be given as. PTX does not tell signed from unsigned.
ACCEPTED = {"u64": ("int64", "uint64"), "u32": ("int32", "uint32"), "f32": ("float32",)}
ACCEPTED["f64"] = ("float64",)
COUNTS = "sectors_read", "sectors_written", "shared_requests", "bank_conflicts", "distinct_bytes"
_counted = []


class DeviceFault(RuntimeError):
    pass


def _compile(target, *arguments, text=None):
    """Other processes may be making the same file."""
    if not target.exists():
        with atomic(target) as scratch:
            command = ["c++", *FLAGS.split(), *arguments, "-o", scratch]
            subprocess.run(command, input=text, text=True, check=True)


@functools.cache
def _folder():
    """For the builds with today's headers, which it has precompiled."""
    headers = b"".join(path.read_bytes() for path in sorted(HERE.glob("*.hpp")))
    folder = BUILDS / hashlib.sha256(headers).hexdigest()[:20]
    _compile(folder / "runtime.hpp.gch", "-x", "c++-header", HERE / "runtime.hpp")
    return folder


@contextmanager
def counting():
    """Yields a list, which gets each launch's name and its counts."""
    _counted.append(launches := [])
    try:
        yield launches
    finally:
        _counted.pop()


@functools.cache
def build(ptx, name):
    translation = Translation(ptx, name)
    library = _folder() / f"{hashlib.sha256(translation.code.encode()).hexdigest()[:20]}.so"
    arguments = f"-I{_folder()}", f"-I{HERE}", "-shared", "-x", "c++", "-"
    _compile(library, *arguments, text=translation.code)
    run = ctypes.CDLL(str(library)).run
    run.restype = ctypes.c_char_p
    return run, [kind for kind, _ in translation.parameters]


def launch(ptx, name, grid, block, arguments, dynamic=0):
    """An argument is a NumPy scalar, or an array: a pointer, and memory that it may use."""
    run, kinds = build(ptx, name)
    words, memory = [], []
    for kind, argument in zip(kinds, arguments, strict=True):
        if isinstance(argument, np.ndarray):
            memory += byte_bounds(argument)
            argument = np.uint64(argument.ctypes.data)
        assert argument.dtype.name in ACCEPTED[kind], f"{name} got {argument!r} for a {kind}"
        words.append(int.from_bytes(argument.tobytes(), "little"))
    shape = [n for sizes in (grid, block) for n in [*np.atleast_1d(sizes), 1, 1][:3]] + [dynamic]
    arrays = np.array(shape, np.uint32), np.array(words, np.uint64), np.array(memory, np.uint64)
    counts = np.zeros(len(COUNTS), np.uint64)
    wanted = counts.ctypes if _counted else None
    if fault := run(*(array.ctypes for array in arrays), len(memory) // 2, wanted):
        raise DeviceFault(f"{name}: {fault.decode()}")
    for launches in _counted:
        launches.append((name, dict(zip(COUNTS, counts.tolist()))))
