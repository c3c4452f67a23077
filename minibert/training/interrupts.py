"""Ctrl-C and `kill`, at a moment of our choosing."""

import math
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import NoReturn


def stop(number: int, frame: object = None) -> NoReturn:
    """Raise what a signal stands for, so that cleaning up can take place."""
    raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)


@contextmanager
def terminating_gently() -> Iterator[None]:
    """SIGTERM, unless the program has its own use for it, is then treated as Ctrl-C is."""
    is_free = signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    with _handling([signal.SIGTERM] * is_free, stop):
        yield


@contextmanager
def noting_interrupts(patience: float = 1) -> Iterator[list[int]]:
    """Only list the signals that come, until there have been more than `patience`."""
    noted: list[int] = []

    def note(number: int, frame: object) -> None:
        noted.append(number)
        if len(noted) > patience:
            stop(number)

    is_ours = getattr(signal.getsignal(signal.SIGTERM), "__module__", "") == __name__
    with _handling([signal.SIGINT, *[signal.SIGTERM] * is_ours], note):
        yield noted


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Finish a block, such as a save, before a signal takes effect."""
    with noting_interrupts(patience=math.inf) as noted:
        yield
    if noted:
        handler = signal.getsignal(noted[0])  # none, in a job that a shell put in the background
        (handler if callable(handler) else stop)(noted[0], None)


@contextmanager
def _handling(numbers: Iterable[int], handler: Callable[[int, object], None]) -> Iterator[None]:
    with ExitStack() as restore:
        for number in numbers if threading.current_thread() is threading.main_thread() else ():
            restore.callback(signal.signal, number, signal.signal(number, handler))
        yield
