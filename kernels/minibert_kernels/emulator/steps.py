"""Count the steps that kernels take, so that a loop that never ends can be stopped.

A step is a test of a condition, an access to an array, or a turn of a `for`. A `while` loop cannot
go round without a test, unless it has none at all, and that shows in its bytecode.
"""

from collections.abc import Callable
from contextvars import ContextVar

on_steps: ContextVar[Callable[[int], None] | None] = ContextVar("on_steps", default=None)
_unreported = 0


def step(count: int = 1) -> None:
    global _unreported
    _unreported += count
    if _unreported >= 200:  # finding out where a thread is takes longer than a step does
        count, _unreported = _unreported, 0
        if report := on_steps.get():
            report(count)
