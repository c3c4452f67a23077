"""Count the steps that kernels take, so that a loop that never ends can be stopped.

A step is a test of a number, a watched access to an array, or a turn of a `for`. The few kernels
that could loop without any of those count their lines as well, which is slower.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Any

from minibert_kernels.emulator.bytecode import SITES

on_steps: ContextVar[Callable[[int], None] | None] = ContextVar("on_steps", default=None)
_unreported = 0


def step(count: int = 1) -> None:
    global _unreported
    _unreported += count
    if _unreported >= 200:  # finding out where a thread is takes longer than a step does
        count, _unreported = _unreported, 0
        if report := on_steps.get():
            report(count)


@contextmanager
def counting_lines() -> Iterator[None]:
    def trace(frame: FrameType, event: str, arg: Any) -> Any:
        if SITES not in frame.f_globals:
            return None
        step()
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(before)
