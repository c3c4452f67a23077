"""The benchmark's tables and plot."""

import platform
import re
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

import numpy as np
from llvmlite.binding import get_host_cpu_name

from minibert import plots
from minibert.backends import backend_named
from minibert.plots.style import BLUE, GREY, new_figure

DOCS = Path(__file__).parents[1] / "docs"
NAMES = {"onnx": "ONNX Runtime", "openvino": "OpenVINO", "ctranslate2": "CTranslate2"}
# A peer competes with one of our precisions if its cosine with float32 is at least this.
FIDELITY = {"mixed": 0.9999, "int8": 0.98}


@dataclass
class Row:
    name: str
    seconds: dict[str, list[float]] = field(default_factory=dict)  # each contender's rounds
    peak: dict[str, int] = field(default_factory=dict)  # bytes
    cosines: dict[str, float] = field(default_factory=dict)  # with float32, over the tokens

    def milliseconds(self, name: str) -> float:
        return 1000 * float(np.median(self.seconds[name]))

    def fastest(self, *names: str) -> str:
        return min(self.seconds.keys() & names, key=self.milliseconds)

    def speed_up(self, ours: str, peer: str) -> str:
        """Round by round, so that a slow spell of the machine hits both sides."""
        ratios = [b / a for a, b in zip(self.seconds[ours], self.seconds[peer])]
        return f"**{np.median(ratios):.2f}** ({min(ratios):.2f} to {max(ratios):.2f})"


def _label(contender: str) -> str:
    return " ".join(NAMES.get(word, word) for word in contender.split())


def _markdown(header: list[str], *lines: list[str]) -> str:
    return "\n".join(
        f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *lines)
    )


def table(rows: list[Row]) -> str:
    """Each library in its faster precision, where both of its precisions ran."""
    lines = []
    for row in rows:
        ours, theirs = (row.fastest(name, f"{name} mixed") for name in ("minibert", "torch"))
        lines.append([
            row.name,
            f"{row.milliseconds(ours):,.1f}{ours.removeprefix('minibert')}",
            row.speed_up(ours, theirs) + theirs.removeprefix("torch"),
            row.speed_up(ours, "torch sorted") if "torch sorted" in row.seconds else "",
            " / ".join(f"{row.peak[name] / 1e9:.2f}" for name in (ours, theirs) if row.peak),
        ])  # fmt: skip
    over = ["Over torch", "Over torch on sorted batches"]
    return _markdown(["Workload", "minibert, ms", *over, "Peak GB, ours / torch's"], *lines)


def race_tables(rows: list[Row]) -> str:
    """Everyone's time and fidelity; then each of our precisions over its fastest rival."""
    shapes, cosines = [f"Base {row.name}" for row in rows], rows[-1].cosines
    times = [
        [_label(name), *(f"{row.milliseconds(name):,.1f}" for row in rows), f"{cosine:.5f}"]
        for name, cosine in cosines.items()
    ]
    peers, ratios = [name for name in cosines if not name.startswith("minibert")], []
    for precision in "float32", *FIDELITY:
        least, ours = FIDELITY.get(precision, np.inf), f"minibert {precision}"
        rivals = [name for name in peers if name.endswith("float32") or cosines[name] >= least]
        best = [(row, row.fastest(*rivals)) for row in rows]
        ratios.append([precision, *(f"{r.speed_up(ours, p)}, {_label(p)}" for r, p in best)])
    tables = (
        _markdown(["Milliseconds", *shapes, "Cosine"], *times),
        _markdown(["Over the fastest rival", *shapes], *ratios),
    )
    return "\n\n".join(tables)


def write_docs(raced: list[Row], rows: list[Row], rounds: int) -> None:
    packages = "torch", "transformers", "onnxruntime", "openvino", "ctranslate2", "numba"
    versions = ", ".join(f"{package} {version(package)}" for package in packages)
    machine = f"{platform.system()} on {get_host_cpu_name()}; {backend_named('cpu').describe()}"
    method = f"Median and range of {rounds} rounds. {machine}. {versions}."
    page = DOCS / "performance.md"
    text = page.read_text(encoding="utf-8")
    parts = {"race": race_tables(raced)} | ({"training": table(rows)} if rows else {})
    for mark, part in parts.items():
        pattern = f"(?<=<!-- compare.py: {mark} -->\n).*?(?=<!-- end -->)"
        text = re.sub(pattern, f"{part}\n\n{method}\n", text, count=1, flags=re.DOTALL)
    page.write_text(text, encoding="utf-8")

    row = raced[-1]
    names = sorted(row.seconds, key=row.milliseconds)
    with new_figure(8, 4) as figure:
        axes = figure.subplots()
        colours = [BLUE if name.startswith("minibert") else GREY for name in names]
        bars = axes.barh([*map(_label, names)], [*map(row.milliseconds, names)], color=colours)
        axes.bar_label(bars, [f"cosine {row.cosines[name]:.5f}" for name in names], padding=3)
        axes.invert_yaxis()
        axes.margins(x=0.25)
        axes.set(xlabel=f"Milliseconds for base at {row.name}, on {get_host_cpu_name()}")
    (DOCS / "figures/speed.png").unlink(missing_ok=True)
    plots.save(figure, DOCS / "figures/speed.png")
