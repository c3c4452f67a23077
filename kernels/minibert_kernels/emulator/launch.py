"""Run a launch: a block at a time, and each thread until it ends or has to wait."""

import functools
import inspect
import itertools
import math
from collections.abc import Sequence
from contextvars import copy_context
from typing import Any

import numpy as np

from minibert_kernels.emulator.arrays import DeviceArray, Traced
from minibert_kernels.emulator.device import MATH, Device, Wait
from minibert_kernels.emulator.rebind import rebind
from minibert_kernels.emulator.report import Fault, Launch, Site
from minibert_kernels.emulator.watcher import WARP, Dim3, Thread, Watcher


class _Stop(Exception):
    """The launch cannot go on."""


def run(
    function: Any, grid: Any, block: Any, args: Sequence[Any], count: bool, dynamic: int = 0
) -> Launch:
    watcher = Watcher(function.__name__, count)
    grid, block = (Dim3(*np.atleast_1d(shape).tolist()) for shape in (grid, block))
    if problem := _launch_problem(grid, block):
        watcher.launch.faults.append(Fault("launch", function.__code__.co_firstlineno, problem))
        return watcher.launch
    runner = _Runner(function, watcher, grid, block, args, dynamic)
    with np.errstate(all="ignore"):
        try:
            for index in _indices(grid):
                runner.run_block(index)
        except _Stop:
            pass
    return watcher.launch


def _launch_problem(grid: Dim3, block: Dim3) -> str | None:
    if not all(isinstance(n, int) and n >= 1 for n in (*grid, *block)):
        return f"grid {tuple(grid)} and block {tuple(block)} must be whole numbers of at least 1."
    if math.prod(block) > 1024 or block.z > 64:
        return f"a block has at most 1,024 threads, and 64 along z, not {tuple(block)}."
    if max(grid.y, grid.z) > 65535:
        return f"a grid has at most 65,535 blocks along y and z, not {tuple(grid)}."
    return None


def _indices(size: Dim3) -> list[Dim3]:
    return [Dim3(x, y, z) for z, y, x in itertools.product(*map(range, reversed(size)))]


class _Runner:
    def __init__(
        self, function: Any, watcher: Watcher, grid: Dim3, block: Dim3, args: Any, dynamic: int
    ) -> None:
        from greenlet import getcurrent, greenlet

        self.watcher, self.greenlet = watcher, greenlet
        self.device = Device(watcher, grid, block, dynamic, getcurrent().switch)
        names = inspect.signature(function).bind(*args).arguments
        traced = [self._trace(name, arg) for name, arg in names.items()]
        self.body = functools.partial(rebind(function, self._replace), *traced)

    def _trace(self, name: str, arg: Any) -> Any:
        if isinstance(arg, DeviceArray):
            return Traced(self.watcher, name, "global", arg._data, arg._known)
        if hasattr(arg, "__cuda_array_interface__"):
            raise TypeError(f"{name} is on a real GPU; give the emulator a NumPy array")
        return Traced(self.watcher, name, "global", arg) if isinstance(arg, np.ndarray) else arg

    def _replace(self, value: Any) -> Any:
        if hasattr(value, "py_func"):  # a device function
            return rebind(value.py_func, self._replace)
        if getattr(value, "__name__", None) in ("numba.cuda", "cuda"):
            return self.device
        return MATH if value is math else value

    def run_block(self, index: Dim3) -> None:
        watcher, device = self.watcher, self.device
        watcher.block_began = watcher.barrier_passed = watcher.clock = watcher.clock + 1
        device.blockIdx = index
        threads = [Thread(n, at, index) for n, at in enumerate(_indices(device.blockDim))]
        while True:
            for start in range(0, len(threads), WARP):
                self._run_warp(threads[start : start + WARP])
            watcher.tally()
            if not (waiting := [thread for thread in threads if thread.waiting]):
                break
            site = waiting[0].waiting.site
            if absent := [t for t in threads if not t.waiting or t.waiting.site != site]:
                self._diverged(waiting[0], absent[0])
            watcher.launch.barriers += 1
            watcher.barrier_passed = watcher.clock = watcher.clock + 1
            for thread in threads:
                thread.waiting, thread.visits = None, {}
        for array in device.shared_arrays.values():
            size = array.dtype.itemsize
            watcher.forget(range(array.base, array.base + array.size * size, size))
        device.shared_arrays.clear()

    def _run_warp(self, warp: list[Thread]) -> None:
        """Until each lane has ended, or is at a block's barrier."""
        ready = warp
        while ready:
            for thread in ready:
                self._resume(thread)
            first = next((t for t in warp if t.waiting and t.waiting.mask is not None), None)
            ready = self._exchange(first, warp) if first else []

    def _resume(self, thread: Thread) -> None:
        self.watcher.thread, self.device.threadIdx = thread, thread.index
        try:
            if thread.greenlet is None:
                thread.greenlet = self.greenlet(self.body)
                thread.greenlet.gr_context = copy_context()  # so that NumPy's errstate holds there
                wait = thread.greenlet.switch()
            else:
                wait = thread.greenlet.switch(thread.reply)
        except Exception as error:
            trace = error.__traceback__
            frames = []
            while trace:  # the deepest frame that is the kernel's, not ours
                if "minibert_kernels.emulator" not in trace.tb_frame.f_globals.get("__name__", ""):
                    frames.append(Site(trace.tb_frame.f_code, trace.tb_lasti))
                trace = trace.tb_next
            if not frames:
                raise
            self.watcher.fault("error", frames[-1], f"{thread}: {type(error).__name__}: {error}.")
            raise _Stop from None
        thread.waiting = wait if isinstance(wait, Wait) else None

    def _exchange(self, first: Thread, warp: list[Thread]) -> list[Thread]:
        """Complete the shuffle, or syncwarp, that `first` is at. Returns the lanes in it."""
        site, mask = first.waiting.site, first.waiting.mask
        lanes = {t.lane: t for t in warp if mask >> t.lane & 1 and t.waiting}
        if first.lane not in lanes:
            self.watcher.fault("divergent barrier", site, f"{first} is not in its own mask.")
            raise _Stop
        if absent := [thread for thread in lanes.values() if thread.waiting.site != site]:
            self._diverged(first, absent[0])
        self.watcher.clock += 1
        for thread in lanes.values():
            source = thread.waiting.source
            if source is None:
                thread.warp_synced = self.watcher.clock
            elif source in lanes:
                thread.reply = lanes[source].waiting.value
            else:
                message = f"{thread} shuffles from lane {source}, which has ended or is not there."
                self.watcher.fault("uninitialised", site, message)
                thread.reply = thread.waiting.value
        for thread in lanes.values():
            thread.waiting = None
        return list(lanes.values())

    def _diverged(self, here: Thread, other: Thread) -> None:
        where = f"waits at line {other.waiting.site.line}" if other.waiting else "has ended"
        message = f"{here} waits for {other}, which {where}."
        self.watcher.fault("divergent barrier", here.waiting.site, message)
        raise _Stop
