"""A run's curves in a notebook, redrawn as it trains."""

import sys
import time
from collections.abc import Mapping, Sequence
from typing import Any

from minibert.plots.results import training_curves
from minibert.plots.saving import rendered


class LiveCurve:
    """Outside a notebook it does nothing."""

    def __init__(self) -> None:
        self._next_time = 0.0
        self._output: Any = None

    def update(self, history: Sequence[Mapping[str, float]], is_last: bool) -> None:
        started = time.perf_counter()
        if not _in_a_notebook() or (started < self._next_time and not is_last):
            return
        from IPython.display import Image, display

        image = Image(rendered(training_curves(history), dpi=100), alt="The training curves so far")
        if self._output is None:
            self._output = display(image, display_id=True)
        else:
            self._output.update(image)
        self._next_time = started + 10 * (time.perf_counter() - started)  # a tenth of the time


def _in_a_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")
