"""Check and time everything of minibert's that runs on a GPU, and write a report.

    python benchmarks/gpu.py --output DIR              on a GPU, in under nine minutes
    python benchmarks/gpu.py --output DIR --rehearse   the same at toy sizes, on the CPU
    python benchmarks/gpu.py --count [--json]          what a step asks of a GPU, without one

It needs no installed minibert, no network and no checkpoint. docs/kernels.md describes the stages.
"""

import argparse
import json
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(ROOT), str(ROOT / "kernels"), str(ROOT / "benchmarks")]


def main() -> int:
    from on_gpu import running, stages

    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("--output", type=Path, metavar="DIR", help="a new or empty folder for the report and logs")
    add("--rehearse", action="store_true", help="execute the compiled kernels on the CPU")
    add("--only", nargs="+", choices=stages.STAGES, metavar="STAGE", help=" ".join(stages.STAGES))
    add("--count", action="store_true", help="count one step's launches, uploads, waits and bytes")
    add("--json", action="store_true", help="print the result as JSON")
    add("--stage", help=argparse.SUPPRESS)  # how it starts its own processes
    args = parser.parse_args()
    if args.stage:
        return stages.run_here(args.stage, args.output, args.rehearse)
    if args.count:
        from on_gpu.counting import count_step, described

        counts = count_step()
        print(json.dumps(counts) if args.json else described(counts))
        return 0
    if args.output is None and not args.rehearse:
        parser.error("give --output DIR for the report, or --count")
    try:
        results = running.run_all(args.only or [*stages.STAGES], args.output, args.rehearse)
    except OSError as error:
        parser.exit(2, f"{error}\n")
    if args.json:
        print(json.dumps(results))
    return 0 if results["passed"] else 1


if __name__ == "__main__":
    sys.exit(main())
