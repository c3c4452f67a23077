"""Data parallelism with MPI: every rank has the whole model, and takes a share of each batch.

Only MPI's calls for arrays are used. The lower-case ones of mpi4py would unpickle.
"""

import functools
import io
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from contextvars import ContextVar
from typing import Any, NoReturn

import numpy as np

from minibert.arrays import Array
from minibert.backends import current_backend, launcher, on_device, place, to_host
from minibert.messages import MinibertError, explained, log


class Team:
    """The ranks of a job. With no communicator it is a team of one, which has nothing to do."""

    def __init__(self, communicator: Any = None) -> None:
        self._mpi = communicator
        self.rank: int = communicator.rank if communicator else 0
        self.size: int = communicator.size if communicator else 1

    def share(self, count: int) -> range:
        """This rank's examples, of a step's `count`. With more ranks than that, some get none."""
        return range(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def add_up(self, grads: Array, loss: Any) -> Any:
        """Sum the gradients in place. Returns the sum of the losses."""
        if self.size == 1:
            return loss
        (self._backends_sum or self._sum)(grads)
        self._sum(total := np.array([float(loss)]))
        return float(total[0])

    def total(self, x: Array, in_place: bool = False) -> Array:
        """The sum of every rank's x."""
        x = x if in_place else x.copy()
        ((on_device(x) and self._backends_sum) or self._sum)(x.reshape(-1))
        return x

    def in_groups(self, size: int) -> tuple["Team", "Team"]:
        """This rank's group of `size` neighbours, and the ranks in its place in every group."""
        group, place = divmod(self.rank, size)
        return Team(self._mpi.Split(group, place)), Team(self._mpi.Split(place, group))

    def any(self, flag: bool) -> bool:
        """Is it true on any rank?"""
        self._sum(count := np.array([int(flag)]))
        return bool(count[0])

    def copy_from_first(self, x: Array) -> None:
        """Overwrite x with rank 0's."""
        if self.size > 1:
            self._mpi.Bcast(on_host := to_host(x))
            if on_device(x):
                x[...] = place(on_host)

    def from_first(self, message: bytes) -> bytes:
        """Rank 0's message."""
        length = self.agreed(len(message))
        content = np.frombuffer(bytearray(message if self.rank == 0 else length), np.uint8)
        self.copy_from_first(content)
        return content.tobytes()

    def agreed(self, number: int) -> int:
        """Rank 0's number."""
        self.copy_from_first(box := np.array([number]))
        return int(box[0])

    def wait(self) -> None:
        """Until every rank has come this far."""
        arrived = self._mpi.Ibarrier() if self.size > 1 else None
        while arrived and not arrived.Test():  # MPI's own wait would keep a core busy
            time.sleep(0.002)

    def _sum(self, x: Array) -> None:
        if self.size > 1:
            from mpi4py.MPI import IN_PLACE

            self._mpi.Allreduce(IN_PLACE, x)

    @functools.cached_property
    def _backends_sum(self) -> Callable[[Array], None] | None:
        try:
            return current_backend().all_reduce_for(self.rank, self.size, self.from_first)
        except (ImportError, RuntimeError) as error:
            raise MinibertError(f"The ranks need NCCL, and a GPU each ({error}).") from error

    def end_job(self, error: BaseException) -> NoReturn:
        """The other ranks would wait for this one for ever."""
        if self.rank:
            time.sleep(2)  # most mistakes are every rank's, and rank 0 will have reported it by now
        interrupted = isinstance(error, KeyboardInterrupt)
        if message := explained(error):
            print(f"Error{f' on rank {self.rank}' * (self.rank > 0)}: {message}", file=sys.stderr)
        elif not interrupted:
            print(f"Rank {self.rank} failed.", file=sys.stderr)
            traceback.print_exception(error)
        sys.stderr.flush()
        time.sleep(0.2)  # for the launcher to pass that on
        self._mpi.Abort(130 if interrupted else 2 if message else 1)
        raise error


_ALONE = Team()
_team = ContextVar("minibert_team", default=_ALONE)


def current_team() -> Team:
    return _team.get()


@contextmanager
def together() -> Iterator[None]:
    """Under mpiexec, run a block as one job: rank 0 alone speaks, and any failure ends it all."""
    if launcher().size() == 1 or current_team() is not _ALONE:
        yield
        return
    from threadpoolctl import threadpool_limits

    team = _join()
    with ExitStack() as stack:
        stack.callback(_team.reset, _team.set(team))
        if team.rank:
            stack.callback(log.setLevel, log.level)
            log.setLevel("ERROR")
            stack.enter_context(redirect_stdout(io.StringIO()))
        try:
            cores = _usable_cores()
            stack.enter_context(threadpool_limits(cores))
            log.info(f"MPI: {team.size} ranks, with {cores} thread(s) each on this host.")
            yield
            team.wait()  # so that on every rank, the output is there once the block has ended
        except BaseException as error:
            team.end_job(error)


def _usable_cores() -> int:
    try:
        return launcher().usable_cores()
    except ValueError as error:
        raise MinibertError(f"{error}.") from None


@functools.cache
def _join() -> Team:
    started = launcher().size()
    try:
        from mpi4py import MPI

        if MPI.COMM_WORLD.size == started:
            return Team(MPI.COMM_WORLD.Dup())  # a copy, whose messages cannot meet a script's own
        problem = "mpi4py uses another MPI than the launcher's; use that MPI's own mpiexec"
    except (ImportError, RuntimeError):  # the second if it finds no MPI library
        problem = 'mpi4py does not load; in minibert\'s folder, run pip install ".[mpi]" mpich'
    if launcher().rank():
        raise SystemExit(2)
    raise MinibertError(
        f"{started} ranks would each train a copy of their own, since {problem} (or, if they are "
        "meant to, set MINIBERT_MPI=0)."
    )
