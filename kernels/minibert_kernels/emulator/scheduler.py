"""Run a block at a time, and each thread until it ends or has to wait for others."""

import itertools
import math
from collections.abc import Callable, Iterator
from contextvars import copy_context
from typing import Any

from minibert_kernels.emulator.bytecode import call_path, while_loop
from minibert_kernels.emulator.device import Device
from minibert_kernels.emulator.report import Mistake, NotEmulated, uncompilable
from minibert_kernels.emulator.steps import on_steps, step
from minibert_kernels.emulator.threads import WARP, Block, Dim3, Thread, Wait, synchronise
from minibert_kernels.emulator.watcher import Watcher

# Steps in `while` loops with no thread ending: if what the loops test stays the same, and if not.
_PATIENCE, _MOST_STEPS = 500_000, 1_000_000
_IDLE_TURNS = 10  # that an endless loop must also have been seen to take
_STEPS_OF_A_WAIT = 5
_RESIDENT_THREADS = 40 * 1024  # that a T4 runs at once. Further blocks wait for one to end.


class Scheduler:
    def __init__(self, watcher: Watcher, grid: Dim3, block: Dim3, dynamic: int) -> None:
        from greenlet import getcurrent, greenlet

        self.watcher, self._grid, self._places = watcher, grid, list(_indices(block))
        self._greenlet, self._switch = greenlet, getcurrent().switch
        self.device = Device(watcher, grid, block, dynamic, self._wait)
        self.running: Thread | None = None  # while the kernel's own code runs
        self._begun: list[Block] = []  # and not ended
        self._looped = self._moved_at = self._idle_turns = 0

    def run(self, body: Callable[[], Any]) -> None:
        self._body, token = body, on_steps.set(self._count_steps)
        try:
            for index in _indices(self._grid):
                self._begun.append(Block(index, self._places))
                self._advance(self._begun[-1])
                while len(self._begun) * len(self._places) > _RESIDENT_THREADS:
                    self._advance_all()
            while self._begun:
                self._advance_all()
        finally:
            on_steps.reset(token)
            for thread in (thread for block in self._begun for thread in block.threads):
                self.watcher.settle(thread)
                if thread.greenlet:
                    thread.greenlet.throw()  # Python cannot collect one that is still waiting

    def _advance_all(self) -> None:
        """Blocks that wait for each other take turns."""
        threads = [thread for block in self._begun for thread in block.threads]
        if all(thread.waiting and thread.waiting.among == "grid" for thread in threads):
            if len(self._begun) < math.prod(self._grid):
                too_many = len(threads) > _RESIDENT_THREADS
                cause = "a T4 cannot run them all at once" if too_many else "some have ended"
                message = f"{threads[0]} waits for every block, but {cause}."
                raise Mistake("divergent barrier", message, threads[0].waiting.site)
            self._release(threads, None)
            self.watcher.histories.clear()
        for block in self._begun[:]:
            self._advance(block)

    def _advance(self, block: Block) -> None:
        """Until the block has ended, or cannot go on without the others."""
        threads = block.threads
        while True:
            for start in range(0, len(threads), WARP):
                self._run_warp(threads[start : start + WARP])
            waiting = [thread for thread in threads if thread.waiting]
            if any(thread.waiting.among == "nobody" for thread in waiting):
                self._looped += len(threads) // 8  # what it has cost to look at them all
                return
            self.watcher.tally(block)
            if not waiting:
                return self._begun.remove(block)
            first = waiting[0]
            for thread in threads:
                if thread.ended or thread.waiting.path != first.waiting.path:
                    raise _diverged(first, thread)
            if first.waiting.among == "grid":
                return
            self.watcher.launch.barriers += 1
            self._release(threads, [thread.waiting.value for thread in threads])
            block.barrier_passed = self.watcher.clock

    def _run_warp(self, warp: list[Thread]) -> None:
        """Until each lane has ended, or waits for something beyond the warp."""
        ready = [t for t in warp if not t.ended and (not t.waiting or t.waiting.among == "nobody")]
        while ready:
            for thread in ready:
                self._resume(thread)
            if ready := _next_meeting(warp):
                self._release(ready, {thread.lane: thread.waiting.value for thread in ready})

    def _release(self, threads: list[Thread], reply: Any) -> None:
        if threads[0].waiting.orders_memory:
            synchronise(threads, self.watcher.tick())
        for thread in threads:
            thread.waiting, thread.reply = None, reply

    def _resume(self, thread: Thread) -> None:
        self.device._become(thread)
        self.running = thread
        if thread.greenlet is None:
            thread.greenlet = self._greenlet(self._body)
            thread.greenlet.gr_context = copy_context()
            result = thread.greenlet.switch()
        else:
            result = thread.greenlet.switch(thread.reply)
        self.running, thread.waiting = None, result
        if thread.greenlet.dead:
            thread.ended, thread.waiting, thread.greenlet = True, None, None
            self._looped = self._moved_at = self._idle_turns = 0
            self.watcher.settle(thread)
            if result is not None:
                raise uncompilable("a kernel that returns a value; write it to an array")

    def _wait(self, wait: Wait) -> Any:
        step(_STEPS_OF_A_WAIT)
        return self._switch(wait)

    def _count_steps(self, steps: int) -> None:
        if not (loop := while_loop()):
            return
        (site, values), thread = loop, self.watcher.thread
        self._looped += steps
        tested = repr([value for value in values if isinstance(value, (int, float))])
        if thread.tested not in (None, tested):
            self._moved_at, self._idle_turns, thread.seen_at = self._looped, 0, set()
        thread.tested, path = tested, call_path()
        inside = next(depth for depth, place in enumerate(path, 1) if place.in_while)
        if not any(place.in_for for place in path[:inside]):  # a long `for` is not a turn
            self._idle_turns += path in thread.seen_at
            thread.seen_at.add(path)
        if self._looped - self._moved_at > _PATIENCE and self._idle_turns >= _IDLE_TURNS:
            message = f"what this loop tests has not changed in {_PATIENCE:,} steps."
            raise Mistake("endless loop", message, site)
        if self._looped > _MOST_STEPS:
            what = f"a while loop of over {_MOST_STEPS:,} steps, as at {site}"
            raise NotEmulated(what, "See that it ends, and try a smaller input.")


def _indices(size: Dim3) -> Iterator[Dim3]:
    return (Dim3(x, y, z) for z, y, x in itertools.product(*map(range, reversed(size))))


def _next_meeting(warp: list[Thread]) -> list[Thread]:
    """Lanes that are all at one shuffle, vote or syncwarp. A lane that has ended is excused."""
    alive, stuck = [thread for thread in warp if not thread.ended], None
    for thread in alive:
        wait = thread.waiting
        if wait.among == "active":
            return [other for other in alive if other.waiting.site is wait.site]
        if wait.among == "warp":
            if not wait.mask >> thread.lane & 1:
                raise Mistake("divergent barrier", f"{thread} is not in its own mask.", wait.site)
            lanes = [other for other in alive if wait.mask >> other.lane & 1]
            if not (absent := [other for other in lanes if not _meet(wait, other.waiting)]):
                return lanes
            stuck = stuck or _diverged(thread, absent[0])
    if stuck and not any(thread.waiting.among == "nobody" for thread in alive):
        raise stuck
    return []


def _meet(one: Wait, other: Wait) -> bool:
    """Two syncwarps may be in different branches."""
    both_syncwarp = other.among == "warp" and one.orders_memory and other.orders_memory
    return one.mask == other.mask and (one.site is other.site or both_syncwarp)


def _diverged(here: Thread, other: Thread) -> Mistake:
    if other.ended:
        where = "has ended"
    elif other.waiting.site is here.waiting.site and other.waiting.path != here.waiting.path:
        calls = zip(here.waiting.path, other.waiting.path)
        mine, theirs = next(pair for pair in calls if pair[0] is not pair[1])
        message = f"{here} waits at a barrier in this call, and {other} in the call at {theirs}."
        return Mistake("divergent barrier", message, mine)
    elif other.waiting.site is here.waiting.site:
        where = "gives another mask"
    else:
        where = f"waits at line {other.waiting.site.line}"
    return Mistake(
        "divergent barrier", f"{here} waits for {other}, which {where}.", here.waiting.site
    )
