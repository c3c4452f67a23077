"""Build a translated kernel with the system's C++ compiler, and launch it."""

import ctypes
import functools
import hashlib
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from numpy.lib.array_utils import byte_bounds

from tests.kernels.ptx.translate import Translation

HERE = Path(__file__).parent
BUILDS = HERE / "__pycache__/builds"
# What a parameter must be given as. PTX does not tell signed from unsigned.
ACCEPTED = {"u64": ("int64", "uint64"), "u32": ("int32", "uint32"), "f32": ("float32",)}
ACCEPTED["f64"] = ("float64",)


class DeviceFault(RuntimeError):
    pass


@functools.cache
def build(ptx, name):
    translation = Translation(ptx, name)
    digest = hashlib.sha256(translation.code.encode() + (HERE / "runtime.hpp").read_bytes())
    library = BUILDS / f"{digest.hexdigest()[:20]}.so"
    if not library.exists():
        BUILDS.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=BUILDS) as folder:
            flags = "-Og -w -fwrapv -fno-strict-aliasing -ffp-contract=off -shared -fPIC -x c++ -"
            command = ["c++", *flags.split(), f"-I{HERE}", "-o", f"{folder}/a.so"]
            subprocess.run(command, input=translation.code, text=True, check=True)
            Path(folder, "a.so").replace(library)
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
    if fault := run(*(array.ctypes for array in arrays), len(memory) // 2):
        raise DeviceFault(f"{name}: {fault.decode()}")
