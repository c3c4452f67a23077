"""The benchmark's table and plot."""

import platform
import re
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

import numpy as np
from llvmlite.binding import get_host_cpu_name

from minibert import plots
from minibert.backends import backend_named
from minibert.plots.style import BLUE, GREEN, ORANGE, new_figure

DOCS = Path(__file__).parents[1] / "docs"
PEERS = {
    "torch": ("torch", BLUE),
    "onnx": ("ONNX Runtime", ORANGE),
    "torch sorted": ("torch on sorted batches", GREEN),
}


@dataclass
class Row:
    name: str
    seconds: dict[str, list[float]] = field(default_factory=dict)  # each contender's rounds
    peak: dict[str, int] = field(default_factory=dict)  # bytes
    cosines: dict[str, float] = field(default_factory=dict)  # with float32, over the tokens

    def speed_ups(self, peer: str) -> list[float]:
        """Round by round, so that a slow spell of the machine hits both sides."""
        return [b / a for a, b in zip(self.seconds["minibert"], self.seconds.get(peer, []))]


def table(rows: list[Row]) -> str:
    over = [f"Over {label}" for label, _ in PEERS.values()]
    lines = [["Workload", "minibert, ms", *over, "Peak GB, ours / torch's"], ["---"] * 6]
    for row in rows:
        cells = [row.name, f"{1000 * np.median(row.seconds['minibert']):,.1f}"]
        for ratios in map(row.speed_ups, PEERS):
            spread = f"({min(ratios):.2f} to {max(ratios):.2f})" if ratios else ""
            cells.append(f"**{np.median(ratios):.2f}** {spread}" if ratios else "")
        peaks = (f"{row.peak[name] / 1e9:.2f}" for name in ("minibert", "torch") if row.peak)
        lines.append([*cells, " / ".join(peaks)])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def fidelity_table(rows: list[Row]) -> str:
    """Each contender's milliseconds, its time over minibert's, and its mean cosine with float32."""
    lines = [["", *(f"Base {row.name}" for row in rows), "Cosine"], ["---"] * (len(rows) + 2)]
    for name in rows[0].seconds:
        cells = [f"{1000 * np.median(row.seconds[name]):,.1f}" for row in rows]
        if name != "minibert":
            ratios = (np.median(row.speed_ups(name)) for row in rows)
            cells = [f"{cell} (**{ratio:.2f}**)" for cell, ratio in zip(cells, ratios)]
        label = "minibert int8" if name == "minibert" else name
        lines.append([label, *cells, f"{rows[-1].cosines[name]:.4f}"])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def write_docs(rows: list[Row], rounds: int) -> None:
    versions = ", ".join(
        f"{p} {version(p)}" for p in ("torch", "transformers", "onnxruntime", "numba")
    )
    machine = f"{platform.system()} on {get_host_cpu_name()}; {backend_named('cpu').describe()}"
    text = f"{table(rows)}\n\nMedian and range of {rounds} rounds. {machine}. {versions}."
    page = DOCS / "performance.md"
    pattern = re.compile("(?<=<!-- compare.py -->\n).*?(?=<!-- end -->)", re.DOTALL)
    page.write_text(pattern.sub(text + "\n", page.read_text(encoding="utf-8")), encoding="utf-8")

    with new_figure(8, 4.6) as figure:
        axes = figure.subplots()
        for peer, (label, colour) in PEERS.items():
            places = [i for i, row in enumerate(rows) if peer in row.seconds]
            ratios = [np.median(rows[i].speed_ups(peer)) for i in places]
            shift = -0.2 if peer == "torch" else 0.2
            bars = axes.barh(
                np.add(places, shift), ratios, 0.38, color=colour, label=f"over {label}"
            )
            axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=8)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set_yticks(range(len(rows)), [row.name for row in rows])
        axes.invert_yaxis()
        axes.set(xlabel="minibert's speed-up (1 is a tie)")
        figure.legend(loc="outside upper center", ncols=3)
    (DOCS / "figures/speed.png").unlink(missing_ok=True)
    plots.save(figure, DOCS / "figures/speed.png")
