"""What --lora and --freeze save on base at 8x64, for docs/using.md.

Each run is a process that loads the model, trains it and saves it. They take their steps in turn.
"""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from typing import Any

from contenders import peak_memory
from report import Row

import minibert
from minibert.training import loop

RUNS = {"Everything": {}, "`--lora 8`": {"lora": 8}, "`--freeze 6`": {"freeze": 6}}
WARM_UP, STEPS = 2, 21


def train(options: dict[str, int]) -> None:
    take_step = loop._take_step

    def on_order(*args: Any) -> Any:
        input()
        entry = take_step(*args)
        print(entry["tokens"] / entry["tokens_per_second"], flush=True)
        if entry["step"] == WARM_UP + STEPS:
            input()  # so that saving does not slow another's last step
        return entry

    loop._take_step = on_order
    minibert.messages.log.setLevel("ERROR")
    examples = [minibert.Example("ferry " * 62, label=label) for label in "abababab"]
    with minibert.use("cpu"), tempfile.TemporaryDirectory() as scratch:
        run = {"settings": minibert.Settings(steps=WARM_UP + STEPS), "output": scratch}
        minibert.finetune("classify", examples, model="base", **run, **options)
    print(peak_memory())


def main() -> None:
    def ask(process: Any) -> float:
        time.sleep(0.05)  # for the last one's threads to stop spinning
        print(file=process.stdin, flush=True)
        return float(process.stdout.readline())

    row, pipes = Row("base at 8x64"), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with ExitStack() as stack:
        commands = ([sys.executable, __file__, json.dumps(options)] for options in RUNS.values())
        runs = [stack.enter_context(subprocess.Popen(x, text=True, **pipes)) for x in commands]
        rounds = [[ask(run) for run in runs] for _ in range(WARM_UP + STEPS)][WARM_UP:]
        row.seconds, peaks = dict(zip(RUNS, zip(*rounds))), [ask(run) for run in runs]
    print("| Trained | A step, ms | Times as fast | Peak GB |\n| --- | --- | --- | --- |")
    for name, peak in zip(RUNS, peaks):
        ratio = row.speed_up(name, "Everything") if RUNS[name] else ""
        print(f"| {name} | {row.milliseconds(name):,.0f} | {ratio} | {peak / 1e9:.2f} |")


if __name__ == "__main__":
    train(json.loads(sys.argv[1])) if sys.argv[1:] else main()
