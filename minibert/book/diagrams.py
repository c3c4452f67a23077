"""Boxes and arrows, in the book's colours: one for each kind of thing."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from minibert.plots.style import BLUE, GREEN, GREY, ORANGE, RED, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FILLS = {
    "data": GREY + "22",
    "step": BLUE + "33",
    "weights": ORANGE + "55",
    "result": GREEN + "44",
    "gradient": RED + "33",
}


def diagram(
    boxes: Mapping[str, tuple[float, float, str, str]],
    arrows: Iterable[tuple[str, ...]] = (),
    back: Iterable[tuple[str, ...]] = (),
) -> "Figure":
    """Boxes and arrows. A box is (x, y, text, kind), in inches from the left and from the top.

    The kinds are "data", "step", "weights", "result", "gradient" and "note", which has no frame. An
    arrow is (from, to) or (from, to, label). Those in `back` carry gradients: red, dashed and bent.
    """
    xs, ys = (np.array([box[axis] for box in boxes.values()]) for axis in (0, 1))
    reach = np.array([0.3 + 0.045 * max(map(len, box[2].split("\n"))) for box in boxes.values()])
    start_x, end_x = (xs - reach).min(), (xs + reach).max()
    with new_figure(end_x - start_x, np.ptp(ys) + 1.1) as figure:
        axes = canvas(figure, left=start_x, top=ys.min() - 0.55)
        centred: dict[str, Any] = {"ha": "center", "va": "center", "parse_math": True}
        frames = {}
        for name, (x, y, text, kind) in boxes.items():
            fill, edge = ("none", "none") if kind == "note" else (FILLS[kind], GREY)
            frame = {"boxstyle": "round,pad=0.45", "fc": fill, "ec": edge, "lw": 0.7}
            frames[name] = axes.text(x, y, text, bbox=frame, zorder=2, **centred).get_bbox_patch()
        for links, colour, bend, dashes in (arrows, "0.25", 0, "-"), (back, RED, -0.45, "--"):
            for start, end, *label in links:
                a, b = (np.array(boxes[name][:2], float) for name in (start, end))
                line = {"arrowstyle": "-|>", "color": colour, "ls": dashes, "lw": 1}
                line |= {"patchA": frames[start], "patchB": frames[end]}
                line["connectionstyle"] = f"arc3,rad={bend}"
                axes.annotate("", tuple(b), tuple(a), arrowprops=line, zorder=3)
                left = np.array([b[1] - a[1], a[0] - b[0]])  # of the way that the arrow points
                x, y = (a + b) / 2 + left * (0.16 / np.hypot(*left) - bend / 2)
                axes.text(x, y, "".join(label), color=colour, fontsize=9, **centred)
    return figure


def token_rows(rows: Mapping[str, Sequence[str | tuple[str, str]]]) -> "Figure":
    """Named rows of boxes, with a column for each token. A box is its text, or (text, kind)."""
    from matplotlib.patches import Rectangle

    cells = [[(x, "data") if isinstance(x, str) else x for x in row] for row in rows.values()]
    widths = [
        0.2 + 0.085 * max(len(row[column][0]) for row in cells if column < len(row))
        for column in range(max(map(len, cells)))
    ]
    edges, margin = np.cumsum([0, *widths]), 0.3 + 0.085 * max(map(len, rows))
    with new_figure(margin + edges[-1] + 0.1, 0.42 * len(rows) + 0.1) as figure:
        axes = canvas(figure, left=-margin, top=-0.26)
        for number, (name, row) in enumerate(zip(rows, cells)):
            y = 0.42 * number
            axes.text(-0.1, y, name, ha="right", va="center", color=GREY)
            for x, width, (text, kind) in zip(edges, widths, row):
                axes.text(x + width / 2, y, text, ha="center", va="center", fontsize=9)
                if text and kind != "note":
                    corner = (x + 0.03, y - 0.15)
                    frame: dict[str, Any] = {"fc": FILLS[kind], "ec": GREY, "lw": 0.7}
                    axes.add_patch(Rectangle(corner, width - 0.06, 0.3, **frame))
    return figure


def canvas(figure: "Figure", left: float, top: float) -> Any:
    """Bare axes that fill the figure, and measure in inches rightwards and downwards."""
    figure.set_layout_engine("none")
    axes, (width, height) = figure.add_axes((0, 0, 1, 1)), figure.get_size_inches()
    axes.set(xlim=(left, left + width), ylim=(top + height, top))
    axes.set_axis_off()
    return axes
