"""One look for every chapter's plots and tables."""

import os
import warnings
from collections.abc import Iterable, Mapping

import numpy as np

from minibert.messages import log, printable
from minibert.plots.style import style


def setup() -> None:
    """Give matplotlib the book's style, shorten NumPy's printing, and hide progress bars."""
    import matplotlib.pyplot as plt

    plt.close(plt.figure())  # from its first figure on, a notebook shows every Figure
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    warnings.filterwarnings("ignore", "IProgress not found")
    log.setLevel("WARNING")
    np.set_printoptions(precision=3, suppress=True, linewidth=100)
    plt.rcParams.update(style() | {"text.parse_math": True, "figure.figsize": (7, 3.2)})


def table(rows: Iterable[Mapping[str, object]]) -> None:
    """Print rows under the first one's keys."""
    rows = list(rows)
    columns = []
    for name in rows[0] if rows else ():
        values = [row.get(name, "") for row in rows]
        cells = [printable(name), *map(_cell, values)]
        align = str.ljust if isinstance(values[0], str) else str.rjust
        columns.append([align(cell, max(map(len, cells))) for cell in cells])
    for line in zip(*columns):
        print("   ".join(line).rstrip())


def _cell(value: object) -> str:
    if isinstance(value, float | np.floating):
        size = abs(float(value))
        return format(value, ".1e" if 0 < size < 1e-3 else ".3f" if size < 10 else ",.1f")
    return f"{value:,}" if isinstance(value, int | np.integer) else printable(value)
