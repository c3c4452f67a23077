"""The report, in Markdown."""

import re
from collections.abc import Iterable
from typing import Any

REHEARSAL = (
    "**This is a rehearsal.** No GPU ran: the compiled kernels were executed on the CPU at toy "
    "sizes, so its times say nothing about a GPU."
)
_MOST_SHOWN = 25  # a stage with more rows shows only its failures


def markdown(results: dict[str, Any]) -> str:
    verdict, stages = "passed" if results["passed"] else "FAILED, or unfinished", results["stages"]
    parts = [f"# minibert on a GPU: {verdict}", *[REHEARSAL] * results["rehearsal"]]
    parts.append(f"It took {results['seconds']} seconds. Each stage's log lies beside this file.")
    summary = [
        (name, stage["verdict"], _tally(stage["rows"]), stage["seconds"], stage.get("note", ""))
        for name, stage in stages.items()
    ]
    parts.append(_table(["Stage", "Result", "Checks passed", "Seconds", "Note"], summary))
    for name, stage in stages.items():
        rows = stage["rows"]
        shown = rows if len(rows) <= _MOST_SHOWN else [r for r in rows if not r["passed"]]
        words = {True: "ok", False: "FAILED", None: ""}
        cells = [(row["name"], words[row["passed"]], row["detail"]) for row in shown]
        parts += [f"## {name}", _table(["What", "Check", "Result"], cells)] if cells else []
    return "\n\n".join(parts) + "\n"


def _tally(rows: list[dict[str, Any]]) -> str:
    checks = [row["passed"] for row in rows if row["passed"] is not None]
    return f"{sum(checks)} of {len(checks)}" if checks else ""


def _table(header: list[str], rows: Iterable[Iterable[object]]) -> str:
    def cell(value: object) -> str:
        return re.sub(r"([\\|<*`\[])", r"\\\1", " ".join(str(value).split())[:600])

    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(cell, line))} |" for line in lines)
