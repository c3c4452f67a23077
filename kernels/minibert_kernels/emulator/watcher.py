"""Watch the threads' accesses: find the races, and count the traffic."""

from collections import Counter, defaultdict
from typing import Any, NamedTuple

from minibert_kernels.emulator.report import Access, Fault, Launch, Site, site_at

WARP, SECTOR, BANKS = 32, 32, 32
_MOST_FAULTS = 10


class Dim3(NamedTuple):
    x: int = 1
    y: int = 1
    z: int = 1


class Thread:
    def __init__(self, number: int, index: Dim3, block: Dim3) -> None:
        self.index, self.block = index, block
        self.warp, self.lane = divmod(number, WARP)
        self.warp_synced = -1  # when it last passed a syncwarp
        self.visits: dict[Any, int] = {}  # to each instruction, since the last barrier
        self.greenlet: Any = None
        self.waiting: Any = None  # at which barrier or shuffle
        self.reply: Any = None

    def __str__(self) -> str:
        return f"thread {tuple(self.index)} of block {tuple(self.block)}"


# Who touched a place, when, with which instruction, and how: "read", "write" or "atomic".
Touch = tuple[Thread, int, tuple[Any, int], str]


class Watcher:
    """Two accesses to one place race if one writes and no barrier lies between them.

    That does not depend on the order in which the threads happened to run, so a race is found
    even when this run's answer is right.
    """

    thread: Thread

    def __init__(self, kernel: str, count: bool) -> None:
        self.launch, self.count = Launch(kernel), count
        self.clock = self.block_began = self.barrier_passed = 0
        self._writes: dict[int, Touch] = {}
        self._reads: dict[int, list[Touch]] = {}  # two readers are enough: one is not the writer
        self._requests: defaultdict[Any, dict[int, int]] = defaultdict(dict)
        self._accesses: dict[Any, Access] = {}

    def fault(self, kind: str, site: Site, message: str) -> None:
        faults = self.launch.faults
        if len(faults) < _MOST_FAULTS and all(
            (f.kind, f.line) != (kind, site.line) for f in faults
        ):
            faults.append(Fault(kind, site.line, f"{message}\n    {site}: {site.source}"))

    def touch(self, array: Any, index: Any, address: int, place: tuple[Any, int], how: str) -> None:
        thread = self.thread
        if self.count:
            place = site_at(*place)
            # A warp runs in step: its lanes' nth visits to an instruction are one request.
            visit = thread.visits[place, how] = thread.visits.get((place, how), 0) + 1
            key = place, array.name, array.space, how != "read", thread.warp, visit
            self._requests[key][thread.lane] = address - array.base
        if not array.writable:
            return
        now, written = (thread, self.clock, place, how), self._writes.get(address)
        if written and not self._is_before(written) and not how == written[3] == "atomic":
            self._race(array, index, now, written)
        if how != "read":
            for read in self._reads.pop(address, ()):
                if not self._is_before(read):
                    self._race(array, index, now, read)
            self._writes[address] = now
        elif not (readers := self._reads.get(address)):
            self._reads[address] = [now]
        elif self.block_began <= readers[0][1] < self.barrier_passed:
            readers[:] = [now]  # the earlier ones are safely behind a barrier
        elif readers[0][0] is not thread:
            readers[1:] = [now]

    def forget(self, addresses: range) -> None:
        """A block's shared memory ends with it."""
        for address in addresses:
            self._writes.pop(address, None)
            self._reads.pop(address, None)

    def tally(self) -> None:
        """Count the requests so far. Call it where all of a block's threads meet."""
        for (place, name, space, write, *_), lanes in self._requests.items():
            if (access := self._accesses.get((place, name, write))) is None:
                site = Site(*place)
                access = Access(name, space, write, site.line, site.source, lanes)
                self._accesses[place, name, write] = access
                self.launch.accesses.append(access)
            access.requests += 1
            if space == "global":
                access.sectors += len({byte // SECTOR for byte in lanes.values()})
            else:  # a bank serves one word at a time, to any number of lanes
                words = {byte // 4 for byte in lanes.values()}
                access.conflicts += max(Counter(word % BANKS for word in words).values()) - 1
        self._requests.clear()

    def _is_before(self, earlier: Touch) -> bool:
        other, time, thread = earlier[0], earlier[1], self.thread
        if other is thread or self.block_began <= time < self.barrier_passed:
            return True
        same_warp = time >= self.block_began and other.warp == thread.warp
        return same_warp and time < min(thread.warp_synced, other.warp_synced)

    def _race(self, array: Any, index: Any, now: Touch, earlier: Touch) -> None:
        verbs = {"read": "reads", "write": "writes", "atomic": "atomically updates"}
        same_block = now[0].block == earlier[0].block
        remedy = "no barrier lies between them" if same_block else "blocks run in any order"
        self.fault(
            "race",
            Site(*now[2]),
            f"{now[0]} {verbs[now[3]]} {array.name}{[int(i) for i in index]}, which {earlier[0]} "
            f"{verbs[earlier[3]]} at line {Site(*earlier[2]).line}; {remedy}.",
        )
