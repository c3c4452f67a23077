"""Watch the threads' accesses: find the races, and count the traffic."""

from collections import Counter
from typing import Any

from minibert_kernels.emulator.bytecode import Site
from minibert_kernels.emulator.report import Access, Fault, Launch
from minibert_kernels.emulator.threads import WARP, Block, Handover, Thread

SECTOR, BANKS = 32, 32
_MOST_FAULTS = 10
_VERBS = {"read": "reads", "write": "writes", "atomic": "atomically updates"}

# Who touched a place, when, with which instruction, how (one of _VERBS), and what they wrote.
Touch = tuple[Thread, int, Site, str, Any]


class History:
    """Of one place: the last write, and the touches since then that a later one may race with."""

    __slots__ = "atomic", "handed_over", "read", "write"

    def __init__(self) -> None:
        self.write: Any = ()
        self.read: Any = ()
        self.atomic: Any = ()
        self.handed_over: Handover | None = None


class Watcher:
    """Two accesses to one place race if nothing orders them, unless both read or both are atomic.

    That does not depend on the order in which the threads happened to run, so a race is found
    even when this run's answer is right.
    """

    thread: Thread

    def __init__(self, kernel: str, count: bool) -> None:
        self.launch, self.count = Launch(kernel), count
        self.clock = 0
        self.histories: dict[int, History] = {}  # of global memory, by address
        self._accesses: dict[Any, Access] = {}

    def tick(self) -> int:
        """A time after every touch so far."""
        self.clock += 1
        return self.clock

    def fault(self, kind: str, site: Site, message: str) -> None:
        faults = self.launch.faults
        if len(faults) < _MOST_FAULTS and all(
            (f.kind, f.line) != (kind, site.line) for f in faults
        ):
            where = f"{site}: {site.source}" if site.source else site
            faults.append(Fault(kind, site.line, f"{message}\n    {where}"))

    def touch(self, array: Any, address: int, site: Site, how: str, value: Any) -> None:
        thread, memory = self.thread, array.memory
        if self.count:
            # A warp runs in step: its lanes' nth visits to an instruction are one request.
            visit = thread.visits[site, how] = thread.visits.get((site, how), 0) + 1
            key = site, array.name, memory.space, how != "read", thread.warp, visit
            thread.block.requests[key][thread.lane] = address - array.base
        if not array.writable:
            return
        if (history := memory.histories.get(address)) is None:
            history = memory.histories[address] = History()
        now, rivals = (thread, self.clock, site, how, value), history.write
        if how != "read" and history.read:
            rivals = (*rivals, *history.read)
        if how != "atomic" and history.atomic:
            rivals = (*rivals, *history.atomic)
        alike: Any = ()
        for earlier in rivals:
            if earlier[0] is not thread and not thread.sees(earlier[0], earlier[1]):
                if how == earlier[3] == "write" and _one_constant(earlier, now):
                    alike = alike or (earlier,)
                else:
                    self._race(array, address, history, now, earlier)
        if how == "write":
            history.write, history.read, history.atomic = (*alike, now), (), ()
        elif how == "read":
            history.read = _adding(now, history.read)
        else:
            history.atomic = _adding(now, history.atomic)

    def hand_over(self, history: History, looks: bool) -> None:
        """An atomic passes on the work before a fence, to whoever `looks` at a later atomic.

        That is how a lock works, and how the last block to take a ticket can add up all the others.
        """
        thread = self.thread
        thread.used_an_atomic = True
        if looks and history.handed_over:
            thread.seen = Handover(self.tick(), (), (thread.seen, history.handed_over))
        if thread.fenced:
            history.handed_over = Handover(self.tick(), (), (history.handed_over, thread.fenced))

    def excuse_reads(self, history: History) -> None:
        """A compare-and-swap finds out if what its thread read before is stale."""
        self.thread.doubts.pop(history, None)
        history.read = [touch for touch in history.read if touch[0] is not self.thread]

    def settle(self, thread: Thread) -> None:
        for site, message in thread.doubts.values():
            self.fault("race", site, message)

    def tally(self, block: Block) -> None:
        """Count the requests so far. Call it where all of a block's threads meet."""
        for (site, name, space, write, *_), lanes in block.requests.items():
            if (access := self._accesses.get((site, name, write))) is None:
                access = Access(name, space, write, site.line, site.source, lanes)
                self._accesses[site, name, write] = access
                self.launch.accesses.append(access)
            access.requests += 1
            if space == "global":
                access.sectors += len({byte // SECTOR for byte in lanes.values()})
            else:  # a bank serves one word at a time, to any number of lanes
                words = {byte // 4 for byte in lanes.values()}
                access.conflicts += max(Counter(word % BANKS for word in words).values()) - 1
        block.requests.clear()
        for thread in block.threads:
            thread.visits = {}

    def _race(self, array: Any, address: int, history: History, now: Touch, earlier: Touch) -> None:
        (thread, _, site, how, _), (other, _, other_site, other_how, _) = now, earlier
        cause = (
            "no barrier lies between them" if other in thread.block else "blocks run in any order"
        )
        if "atomic" in (how, other_how):
            cause += ", and an atomic is safe only against other atomics"
        elif thread.used_an_atomic and other.used_an_atomic:
            cause += (
                ". A lock or a flag orders them only with cuda.threadfence() before the atomic "
                "that releases it"
            )
        if array.memory.dynamic_arrays > 1:
            cause += (
                ". Dynamic shared arrays all start at the same address, so give each its own slice"
            )
        message = (
            f"{thread} {_VERBS[how]} {array.element(address)}, which {other} "
            f"{_VERBS[other_how]} at line {other_site.line}; {cause}."
        )
        reader = thread if how == "read" else other
        if {how, other_how} == {"read", "atomic"} and not reader.ended:
            reader.doubts.setdefault(history, (site, message))
        else:
            self.fault("race", site, message)


def _one_constant(one: Touch, other: Touch) -> bool:
    """As in `found[0] = 1`, where it is no matter who stores it last. Data may be equal by luck."""
    (_, _, site, _, value), (_, _, other_site, _, other_value) = one, other
    return value is other_value or (
        site.stores_a_constant and other_site.stores_a_constant and repr(value) == repr(other_value)
    )


def _adding(now: Touch, touches: Any) -> list[Touch]:
    """The first touches and the latest are enough, if they are of more threads than a warp has."""
    thread = now[0]
    if not touches:
        return [now]
    if touches[-1][0] is not thread:
        first, last, block = touches[0], touches[-1], thread.block
        if last[1] < block.barrier_passed and first[0].block is last[0].block is block:
            return [now]  # the earlier ones are safely behind a barrier
        if len(touches) <= WARP + 1:
            touches.append(now)
    touches[-1] = now
    return touches
