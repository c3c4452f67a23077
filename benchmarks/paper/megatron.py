"""What does a rank hold, when two share the batch and when they split the layers?

A medium BERT takes ten steps with dropout on. The memory is that of rank 0's process after the
ninth. It needs the `mpi` extra, and `mpiexec`.
"""

import functools
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import lab
import psutil
from report import report
from small_runs import columns_of

import minibert
from minibert.training import loop
from minibert.training.ranks import current_team


def train(tensor_parallel: int, seed: int, output: str) -> None:
    take_step = loop._take_step

    def watched(held: Any, *args: Any) -> Any:
        entry = take_step(held, *args)
        if entry["step"] == 9 and current_team().rank == 0:
            sizes = [p.value.size for n, p in held.model.parameters.items() if ".layer." in n]
            memory = psutil.Process().memory_info().rss
            print(
                json.dumps(
                    {"Layers' weights, millions": sum(sizes) / 1e6, "Memory, GB": memory / 1e9}
                )
            )
        return entry

    loop._take_step = watched
    settings = minibert.Settings(steps=10, batch_size=2, seed=seed, tensor_parallel=tensor_parallel)
    with minibert.use("cpu"):
        minibert.pretrain(
            "sample", size="medium", vocab=lab.tokenizer(), settings=settings, output=output
        )


@functools.cache
def job(ranks: int, tensor_parallel: int, seed: int) -> tuple[dict[str, float], minibert.Array]:
    with tempfile.TemporaryDirectory() as scratch:
        output = str(Path(scratch, "run"))
        command = [sys.executable, __file__, str(tensor_parallel), str(seed), output]
        said = subprocess.check_output(["mpiexec", "-n", str(ranks), *command])
        return json.loads(said), minibert.load(output).parameters.flat.value


def held_by_a_rank(side: tuple[int, int], seed: int) -> dict[str, float]:
    (held, weights), (_, wanted) = job(*side, seed), job(1, 1, seed)
    return held | {"Off by, millionths": 1e6 * float(abs(weights - wanted).max())}


if __name__ == "__main__":
    if sys.argv[1:]:
        train(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
    else:
        sides = {"One rank": (1, 1), "Two share the batch": (2, 1), "Two split the layers": (2, 2)}
        report("megatron", "What one rank holds", columns_of(held_by_a_rank, sides, [0]), {})
