"""Run a kernel's tasks on all the cores.

Waking a sleeping thread takes longer than many of our kernels do. So a launch is posted on a small
shared board, and the workers watch that board for a millisecond or so before they go to sleep.
Each thread, the caller included, claims one task at a time. Nobody waits for a worker that is
asleep, and no result depends on which thread computed it.
"""

import atexit
import ctypes
import functools
import os
import sys
import threading
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from minibert_kernels.cpu import buffers
from minibert_kernels.cpu.compiler import compile_function, helper
from minibert_kernels.cpu.machine import GEMM, IS_X86, THREADS
from minibert_kernels.cpu.numba_private import get_or_insert_function, global_compiler_lock

# Places on the board. The two counters have a cache line each.
_UNCLAIMED, _FINISHED = 0, 8
_TASKS, _FUNCTION, _ARGUMENTS, _SCRATCH, _SCRATCH_BYTES, _YIELD = range(16, 22)
_WORD = ir.IntType(64)


def _place(builder: Any, board: Any, index: Any) -> Any:
    return builder.gep(builder.inttoptr(board, _WORD.as_pointer()), [index])


def _words(count: int) -> Any:
    return types.int64(*[types.int64] * count)


@intrinsic
def _read(_: Any, board: Any, index: Any) -> Any:
    return _words(2), lambda c, b, s, args: b.load_atomic(_place(b, *args), "acquire", 8)


@intrinsic
def _write(_: Any, board: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store_atomic(args[2], _place(builder, *args[:2]), "release", 8)
        return args[2]

    return _words(3), emit


@intrinsic
def _swap(_: Any, board: Any, index: Any, expected: Any, value: Any) -> Any:
    """Write `value` only if `expected` is there, as one step. Returns what was there."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        outcome = builder.cmpxchg(_place(builder, *args[:2]), *args[2:], "acq_rel", "acquire")
        return builder.extract_value(outcome, 0)

    return _words(4), emit


@intrinsic
def _call(_: Any, function: Any, arguments: Any, task: Any, scratch: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [_WORD] * 3)
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), args[1:])
        return _WORD(0)

    return _words(4), emit


@intrinsic
def _pause(_: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        if IS_X86:
            kind, name = ir.FunctionType(ir.VoidType(), []), "llvm.x86.sse2.pause"
            builder.call(get_or_insert_function(builder.module, kind, name), [])

    return types.void(), emit


@helper
def _idle(board: int, looks: int) -> None:
    """On a busy machine, the thread that we wait for may be waiting for this very core."""
    _pause()
    if looks % 1024 == 0:
        _call(_read(board, _YIELD), 0, 0, 0)


@helper
def _work(board: int, thread: int, patience: int) -> None:
    """Run tasks until there has been none for `patience` looks at the board."""
    idle = 0
    while idle <= patience:
        left = _read(board, _UNCLAIMED)
        if left == 0:
            idle += 1
            _idle(board, idle)
        elif _swap(board, _UNCLAIMED, left, left - 1) == left:
            # The launch cannot end before this task does, so the board now holds still.
            scratch = _read(board, _SCRATCH) + thread * _read(board, _SCRATCH_BYTES)
            task = _read(board, _TASKS) - left
            _call(_read(board, _FUNCTION), _read(board, _ARGUMENTS), task, scratch)
            done = _read(board, _FINISHED)
            while _swap(board, _FINISHED, done, done + 1) != done:
                done = _read(board, _FINISHED)
            idle = 0


def _worker(board: int, thread: int, patience: int) -> None:
    _work(board, thread, patience)


def _launcher(
    board: int, tasks: int, function: int, arguments: int, scratch: int, size: int
) -> None:
    _write(board, _TASKS, tasks)
    _write(board, _FUNCTION, function)
    _write(board, _ARGUMENTS, arguments)
    _write(board, _SCRATCH, scratch)
    _write(board, _SCRATCH_BYTES, size)
    _write(board, _FINISHED, 0)
    _write(board, _UNCLAIMED, tasks)  # last: this is the signal
    _work(board, 0, 0)
    looks = 0
    while _read(board, _FINISHED) < tasks:
        looks += 1
        _idle(board, looks)


def _callable(function: Any, words: int) -> Any:
    address = compile_function(function, types.void(*[types.int64] * words))
    return ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * words)(address)


def _system_yield() -> Any:
    if sys.platform == "win32":
        return ctypes.windll.kernel32.SwitchToThread
    return ctypes.CDLL(None).sched_yield


class Pool:
    def __init__(self) -> None:
        self.patience = 50_000 if IS_X86 else 1_000_000  # a look costs more with x86's pause
        if GEMM == "blas":  # it has threads of its own, and two pools that spin fight for cores
            self.patience = 100
        self._launcher = _callable(_launcher, 6)
        self._worker = _callable(_worker, 3)
        self._board, self._arguments = np.zeros(32, np.int64), np.zeros(64, np.int64)
        self._board[_YIELD] = ctypes.cast(_system_yield(), ctypes.c_void_p).value or 0
        self._addresses = self._board.ctypes.data, self._arguments.ctypes.data
        self._argument_bytes = self._arguments.data.cast("B")
        self._lock, self._alarm = threading.Lock(), threading.Condition()
        self._asleep, self._closing, self._process = False, False, os.getpid()
        self._threads = [
            threading.Thread(target=self._serve, args=(n,), name=f"minibert-{n}", daemon=True)
            for n in range(1, THREADS)
        ]
        for thread in self._threads:
            thread.start()
        atexit.register(self._close)

    def run(self, function: int, tasks: int, arguments: bytes, scratch: int) -> None:
        """Call function(arguments, task, scratch) for each task, and wait for them all."""
        scratch = -(-scratch // 16) * 16  # whole cache lines for each thread
        space = buffers.empty((THREADS, scratch)) if scratch else None
        with self._lock:
            if self._asleep and tasks > 1:
                self._wake()
            self._argument_bytes[: len(arguments)] = arguments
            board, packed = self._addresses
            address = 0 if space is None else buffers.address_of(space)
            self._launcher(board, tasks, function, packed, address, 4 * scratch)

    def _serve(self, thread: int) -> None:
        while True:
            self._worker(self._addresses[0], thread, self.patience)
            with self._alarm:
                if self._closing:
                    return
                self._asleep = True
                self._alarm.wait()

    def _wake(self) -> None:
        with self._alarm:
            self._asleep = False
            self._alarm.notify_all()

    def _close(self) -> None:
        """No worker may still be in compiled code when Python frees it."""
        if os.getpid() != self._process:
            return
        self._closing = True
        self._wake()
        for thread in self._threads:
            thread.join(timeout=5)


@functools.cache
def pool() -> Pool:
    return Pool()


def _after_fork() -> None:
    """Only the thread that forked lives on, and another may have held a lock, or the board."""
    global_compiler_lock.release()
    pool.cache_clear()
    buffers.renew_lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=_after_fork,
    )
