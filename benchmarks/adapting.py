"""What --lora and --freeze save on base at 8x64, for docs/using.md.

Each run is a process that loads the model, takes ten steps and saves it. They take turns.
"""

import json
import statistics
import subprocess
import sys
import tempfile

from contenders import peak_memory
from report import Row

import minibert

RUNS = {"Everything": {}, "`--lora 8`": {"lora": 8}, "`--freeze 6`": {"freeze": 6}}
ROUNDS = 5


def train(options: dict[str, int]) -> None:
    examples = [minibert.Example("ferry " * 62, label=label) for label in "abababab"]
    minibert.messages.log.setLevel("ERROR")
    with minibert.use("cpu"), tempfile.TemporaryDirectory() as scratch:
        run = {"model": "base", "settings": minibert.Settings(steps=10), "output": scratch}
        history = minibert.finetune("classify", examples, **run, **options).history
    seconds = statistics.median(x["tokens"] / x["tokens_per_second"] for x in history[2:])
    print(json.dumps([seconds, peak_memory()]))


def main() -> None:
    row = Row("base at 8x64")
    for _ in range(ROUNDS):
        for name, options in RUNS.items():
            said = subprocess.check_output([sys.executable, __file__, json.dumps(options)])
            seconds, row.peak[name] = json.loads(said)
            row.seconds.setdefault(name, []).append(seconds)
    print("| Trained | A step, ms | Times as fast | Peak GB |\n| --- | --- | --- | --- |")
    for name in RUNS:
        ratio = row.speed_up(name, "Everything") if RUNS[name] else ""
        print(f"| {name} | {row.milliseconds(name):,.0f} | {ratio} | {row.peak[name] / 1e9:.2f} |")


if __name__ == "__main__":
    train(json.loads(sys.argv[1])) if sys.argv[1:] else main()
