"""Index a million short passages with Tiny, and time queries, for docs/search.md.

The passages are runs of ten words from `sst2`, drawn at random. Each time is a whole command's.
"""

import compileall
import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import minibert

COUNT, QUERIES = 1_000_000, 7
COMMAND = """import sys, contenders, minibert.cli
try:
    minibert.cli.main(sys.argv[1:])
finally:
    print(contenders.peak_memory())
"""


def search(query: str, file: Path) -> tuple[float, float]:
    """Seconds, and the peak of memory in MB."""
    options = ["--file", file, "--index", file.with_name("index"), "--model", "tiny"]
    started = time.perf_counter()
    command = [sys.executable, "-c", COMMAND, "search", query, *options]
    said = subprocess.check_output(command, cwd=Path(__file__).parent)
    return time.perf_counter() - started, int(said.split()[-1]) / 1e6


def main() -> None:
    compileall.compile_dir(minibert.__path__[0], quiet=1)  # as pip would have
    examples = minibert.read_data("classify", "sst2")
    words = [*itertools.chain.from_iterable(example.text.split() for example in examples)]
    with tempfile.TemporaryDirectory() as scratch:
        with (file := Path(scratch, "passages.txt")).open("w", encoding="utf-8") as lines:
            for start in np.random.default_rng(0).integers(len(words) - 10, size=COUNT):
                print(*words[start : start + 10], file=lines)
        print("Indexing: {:.0f} s, {:.0f} MB".format(*search("a good film", file)))
        times, peaks = zip(*(search(f"{n} dull hours", file) for n in range(QUERIES)))
        spread = f"{min(times):.2f} to {max(times):.2f}"
        print(f"A query: {statistics.median(times):.2f} s ({spread}), {max(peaks):.0f} MB")


if __name__ == "__main__":
    main()
