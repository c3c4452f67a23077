"""Compile with Numba when a kernel is first used, and keep the machine code on disk."""

import functools
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import event

from minibert_kernels.cpu.machine import INSTRUCTIONS
from minibert_kernels.interface import log

# No exceptions and no reference counts: kernels see only numbers and raw pointers.
_OPTIONS = {"error_model": "numpy", "_nrt": False}


def helper(function: Callable[..., Any]) -> Any:
    """A function for kernels to call."""
    return numba.njit(function, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)


def inlined(function: Callable[..., Any]) -> Any:
    """A helper that is pasted into its caller, so that its vectors stay in registers."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    return numba.njit(function, **options, **_OPTIONS)


@functools.cache
def cache_folder() -> Path:
    """Named by a hash of all our sources: Numba itself notices a change in one file only."""
    here = Path(__file__).parent
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(here.glob("*.py"))))
    writable = os.access(here, os.W_OK)
    default = here / "__pycache__" if writable else os.path.expanduser("~/.cache/minibert-kernels")
    return Path(numba.config.CACHE_DIR or default) / f"{INSTRUCTIONS}-{digest.hexdigest()[:12]}"


def compile_function(function: Callable[..., Any], signature: Any) -> Any:
    """A C function: it has an address, and runs without Python's global lock."""
    before, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(cache_folder())
    try:
        with event.install_listener("numba:run_pass", _Announcer(function.__name__)):
            try:
                return numba.cfunc(signature, cache=True, **_OPTIONS)(function)
            except Exception as error:  # a cache that is damaged or unwritable must not stop us
                compiled = numba.cfunc(signature, **_OPTIONS)(function)
                log.warning(f"Cannot use the kernels in {cache_folder()} ({error}); delete them.")
                return compiled
    finally:
        numba.config.CACHE_DIR = before


class _Announcer(event.Listener):
    """Speaks only when the cache has missed."""

    def __init__(self, name: str) -> None:
        self.name = name.strip("_")

    def on_start(self, _: Any) -> None:
        if self.name:
            log.info(f"Compiling the CPU kernel {self.name} (once; it is cached).")
        self.name = ""

    def on_end(self, _: Any) -> None:
        pass
