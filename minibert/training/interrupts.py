"""Ctrl-C, at a moment of our choosing."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def noting_interrupts(patience: float = 1) -> Iterator[threading.Event]:
    """Turn Ctrl-C into a flag. Once it has been pressed `patience` times, it works as usual."""
    interrupted, presses = threading.Event(), 0
    if threading.current_thread() is not threading.main_thread():
        yield interrupted
        return

    def on_interrupt(*_: object) -> None:
        nonlocal presses
        if (presses := presses + 1) > patience:
            raise KeyboardInterrupt
        interrupted.set()

    previous = signal.signal(signal.SIGINT, on_interrupt)
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, previous)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Finish a block, such as a save, before Ctrl-C takes effect."""
    with noting_interrupts(patience=float("inf")) as interrupted:
        yield
    if interrupted.is_set():
        signal.raise_signal(signal.SIGINT)
