"""What the emulator found out about one launch."""

from dataclasses import dataclass, field

from minibert_kernels.emulator.bytecode import Site


@dataclass(frozen=True)
class Fault:
    # "race", "out of bounds", "uninitialised", "divergent barrier", "endless loop", "launch" or
    # "error", which includes what Numba would not compile
    kind: str
    line: int
    message: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


@dataclass
class Access:
    """All the reads, or writes, that one place in the source made."""

    array: str
    space: str  # "global" or "shared"
    write: bool
    line: int
    source: str
    first_warp: dict[int, int]  # the byte that each lane of the first request went to
    requests: int = 0  # one for each time that a warp ran it
    sectors: int = 0  # the 32-byte pieces of global memory that those touched
    conflicts: int = 0  # the extra turns that they took at shared memory's 32 banks


@dataclass(repr=False)
class Launch:
    """An emulated launch's faults, and its counts of memory traffic."""

    kernel: str
    faults: list[Fault] = field(default_factory=list)  # the first of each kind at each line
    accesses: list[Access] = field(default_factory=list)
    barriers: int = 0  # over all the blocks

    @property
    def sectors_read(self) -> int:
        return sum(access.sectors for access in self.accesses if not access.write)

    @property
    def sectors_written(self) -> int:
        return sum(access.sectors for access in self.accesses if access.write)

    @property
    def shared_requests(self) -> int:
        return sum(access.requests for access in self.accesses if access.space == "shared")

    @property
    def bank_conflicts(self) -> int:
        return sum(access.conflicts for access in self.accesses)

    def __repr__(self) -> str:
        if self.faults:
            return "\n".join([f"{self.kernel} has faults.", *map(str, self.faults)])
        return (
            f"{self.kernel}: no faults. Global memory: {self.sectors_read:,} sectors read, "
            f"{self.sectors_written:,} written. Shared memory: {self.shared_requests:,} requests, "
            f"{self.bank_conflicts:,} bank conflicts. Barriers: {self.barriers:,}."
        )


class KernelFault(RuntimeError):
    """An emulated launch had faults. `launch` is its report."""

    def __init__(self, launch: Launch) -> None:
        super().__init__(repr(launch))
        self.launch = launch


class NotEmulated(RuntimeError):
    """The program uses something that the emulator lacks, so there is no verdict on the kernel."""

    def __init__(self, what: str, remedy: str = "Do without it, or run on a GPU.") -> None:
        super().__init__(what, remedy)

    def __str__(self) -> str:
        what, remedy = self.args
        return f"The emulator does not run {what}. That is its own limit, and no fault. {remedy}"


class Mistake(Exception):
    """A fault after which the launch cannot go on. Its place is the running line, unless given."""

    def __init__(self, kind: str, message: str, site: Site | None = None) -> None:
        self.kind, self.message, self.site = kind, message, site


def uncompilable(what: str, site: Site | None = None) -> Mistake:
    return Mistake("error", f"Numba would not compile {what}.", site)
