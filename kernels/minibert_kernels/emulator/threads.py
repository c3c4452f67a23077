"""Threads and blocks, and what each thread is sure to see of the others' work."""

from collections import defaultdict
from collections.abc import Container, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from minibert_kernels.emulator.bytecode import Site

WARP = 32


class Dim3(NamedTuple):
    x: int = 1
    y: int = 1
    z: int = 1


class Wait(NamedTuple):
    """Why a thread has stopped. Those who meet are each given all the values, by their numbers."""

    site: Site
    among: str  # "grid", "block", "warp", "active" lanes, or "nobody": it only lets others run
    value: Any = None
    mask: int = 0  # of the lanes, for "warp"
    orders_memory: bool = True  # as a barrier does, and a shuffle or a vote does not
    path: tuple[Site, ...] = ()  # of a barrier: a device function's is another one in each call


@dataclass(eq=False, slots=True)
class Handover:
    """Whoever has this sees what `threads` did before `time`, and all that `earlier` ones show."""

    time: int
    threads: Container["Thread"]
    earlier: Iterable["Handover | None"] = ()
    only_for: "Block | None" = None  # after threadfence_block


class Block:
    def __init__(self, index: Dim3, places: list[Dim3]) -> None:
        self.index = index
        self.threads = [Thread(self, number, place) for number, place in enumerate(places)]
        self.barrier_passed = 0  # when
        self.shared: dict[Any, Any] = {}  # its arrays, by where they are declared
        self.requests: defaultdict[Any, dict[int, int]] = defaultdict(dict)  # not yet counted

    def __contains__(self, thread: Any) -> bool:
        return thread.block is self


class Thread:
    def __init__(self, block: Block, number: int, index: Dim3) -> None:
        self.block, self.number, self.index = block, number, index
        self.warp, self.lane = divmod(number, WARP)
        self.greenlet: Any = None
        self.ended = False
        self.waiting: Any = None  # a Wait
        self.reply: Any = None
        self.visits: dict[Any, int] = {}  # to each instruction, since the last barrier
        self.seen: Handover | None = None  # beyond its own work and its block's barriers
        self.fenced: Handover | None = None  # what its next atomic passes on
        self.tested: Any = None  # what its `while` loop was last seen to test
        self.seen_at: set[Any] = set()  # the places in that loop where it was, since that changed
        self.used_an_atomic = False
        self.doubts: dict[Any, Any] = {}  # races that a compare-and-swap may yet excuse

    def __str__(self) -> str:
        return f"thread {tuple(self.index)} of block {tuple(self.block.index)}"

    def sees(self, other: "Thread", time: int) -> bool:
        """Is what `other` did at that time over, for this thread, however a GPU runs them?"""
        if other is self or (other.block is self.block and time < self.block.barrier_passed):
            return True
        pending, visited = [self.seen], set()
        while pending:
            handover = pending.pop()
            if handover is None or handover.time <= time or handover in visited:
                continue
            if handover.only_for in (None, self.block):
                if other in handover.threads:
                    return True
                visited.add(handover)
                pending += handover.earlier
        return False

    def fence(self, time: int, only_for: Block | None) -> None:
        """A fence alone orders nothing. An atomic after it tells others that it was passed."""
        barrier = Handover(self.block.barrier_passed, self.block)
        self.fenced = Handover(time, (self,), (self.seen, barrier), only_for)


def synchronise(threads: list[Thread], time: int) -> None:
    """After a barrier, each thread sees the others' work, and all that they had seen."""
    seen = Handover(time, set(threads), {thread.seen for thread in threads})
    fences = {thread.fenced for thread in threads} - {None}
    fenced = Handover(time, (), fences) if fences else None
    for thread in threads:
        thread.seen, thread.fenced = seen, fenced
