"""Compile with Numba when a kernel is first used, and keep the machine code on disk."""

import contextlib
import functools
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any

import numba

from minibert_kernels.cpu.machine import BYTE_PRODUCTS, INSTRUCTIONS
from minibert_kernels.cpu.numba_private import from_cache, global_compiler_lock
from minibert_kernels.interface import log

# No exceptions and no reference counts: kernels see only numbers and raw pointers.
_OPTIONS = {"error_model": "numpy", "_nrt": False}
_alive: list[Any] = []  # owners of machine code
_announced: list[Any] = []


def helper(function: Callable[..., Any]) -> Any:
    """A function for kernels to call."""
    return numba.njit(function, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)


def inlined(function: Callable[..., Any]) -> Any:
    """A helper that is pasted into its caller, so that its vectors stay in registers."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    return numba.njit(function, **options, **_OPTIONS)


def variant(label: object) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Give each closure made from one definition a name of its own.

    Numba tells namesakes apart by a counter, which differs from process to process. Two kernels
    that were cached by different processes could then be linked to each other's helper.
    """

    def rename(function: Callable[..., Any]) -> Callable[..., Any]:
        function.__qualname__ += f"_{label}"
        return function

    return rename


def with_names(function: Any, label: str, **names: Any) -> Callable[..., Any]:
    """A copy of a function, in which some of its global names stand for other things."""
    copy = FunctionType(function.__code__, function.__globals__ | names)
    copy.__annotations__, copy.__qualname__ = function.__annotations__, function.__qualname__
    return variant(label)(copy)


@functools.cache
def cache_folder() -> Path:
    """Named by a hash of all our sources: Numba itself notices a change in one file only."""
    here = Path(__file__).parent
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(here.glob("*.py"))))
    writable = os.access(here, os.W_OK)
    default = here / "__pycache__" if writable else os.path.expanduser("~/.cache/minibert-kernels")
    name = f"{INSTRUCTIONS}-{BYTE_PRODUCTS}-{digest.hexdigest()[:12]}"
    return Path(numba.config.CACHE_DIR or default) / name


def compile_function(function: Callable[..., Any], signature: Any) -> int:
    """The address of the function as C code, which runs without Python's global lock."""
    with global_compiler_lock:
        before, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(cache_folder())
        try:
            return _load_or_compile(function, signature)
        finally:
            numba.config.CACHE_DIR = before


def _load_or_compile(function: Callable[..., Any], signature: Any) -> int:
    """Damaged machine code would crash or give wrong numbers, so only sealed files are loaded."""
    sealed = False
    with contextlib.suppress(OSError):
        sealed = _seal(function).exists()
    if sealed and (cached := from_cache(function, signature)):
        _alive.append(cached)
        return cached[0]
    if not _announced:
        log.info("Compiling CPU kernels for this machine: some seconds, and only once.")
    _announced.append(function)
    try:
        for path in [] if sealed else _cached_files(function):
            path.unlink(missing_ok=True)
        compiled = numba.cfunc(signature, cache=True, **_OPTIONS)(function)
        _seal(function).touch()
    except Exception as error:  # a cache that cannot be written must not stop us
        compiled = numba.cfunc(signature, **_OPTIONS)(function)
        log.warning(f"Cannot use the cache {cache_folder()} ({error}); set NUMBA_CACHE_DIR.")
    _alive.append(compiled)
    return compiled.address


def _cached_files(function: Callable[..., Any]) -> list[Path]:
    return sorted(cache_folder().glob(f"*/*.{function.__qualname__}-*.nb[ic]"))


def _seal(function: Callable[..., Any]) -> Path:
    """An empty file, named by a hash of the function's files as they were written."""
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in _cached_files(function)))
    return cache_folder() / f"{digest.hexdigest()[:32]}.seal"
