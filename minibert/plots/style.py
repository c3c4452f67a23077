"""One legible, colour-blind-safe style, in which a user's text stays text."""

import functools
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from minibert.io.files import PathLike, atomic
from minibert.messages import log, printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Okabe and Ito's palette.
BLUE, ORANGE, GREEN, RED = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PINK, SKY, GREY = "#CC79A7", "#56B4E9", "#666666"
_CJK_FONTS = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "Source Han Sans SC",
    "PingFang SC",
    "Hiragino Sans GB",
    "Microsoft YaHei",
    "SimHei",
    "WenQuanYi Micro Hei",
    "WenQuanYi Zen Hei",
    "Droid Sans Fallback",
    "Arial Unicode MS",
)


@functools.cache
def style() -> dict[Any, Any]:
    """matplotlib's settings."""
    from matplotlib import font_manager, rcsetup

    installed = {font.name for font in font_manager.fontManager.ttflist}
    return {
        "axes.prop_cycle": rcsetup.cycler(color=[BLUE, ORANGE, GREEN, RED, PINK, SKY, GREY]),
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.titlesize": 11,
        "figure.constrained_layout.use": True,
        "font.family": ["DejaVu Sans", *(name for name in _CJK_FONTS if name in installed)],
        "font.size": 10,
        "legend.frameon": False,
        "text.parse_math": False,  # "$5 or $6" is not a formula
    }


@contextmanager
def new_figure(width: float, height: float) -> Iterator["Figure"]:
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context(style()):
        yield Figure(figsize=(width, height))


def short(text: object, limit: int = 24) -> str:
    label = printable(text)
    return label if len(label) <= limit else label[: limit - 1] + "…"


def save(figure: "Figure", path: PathLike) -> None:
    """Write a figure, in the format of the name's ending. A file in the way is kept, renamed."""
    path = Path(path)
    with atomic(path, keep_old=True) as scratch, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        figure.savefig(scratch, format=path.suffix[1:] or "png", dpi=130)
    if any("missing from" in str(warning.message) for warning in caught):
        log.warning(f"{path} shows boxes where no font has a character; install Noto Sans CJK.")
