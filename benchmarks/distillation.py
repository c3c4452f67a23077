"""Compare a distilled student with an untaught one.

It prints a Markdown table of means and standard deviations over three seeds.
"""

import logging
import statistics

import minibert
from minibert import Settings

SEEDS = 0, 1, 2
SIZE = minibert.Config(hidden_size=32, layers=1, heads=2, feed_forward_size=128, positions=128)
STUDENTS = {
    "Student, on labels alone": {"soft_weight": 0, "hidden_weight": 0, "attention_weight": 0},
    "With soft targets": {"hidden_weight": 0, "attention_weight": 0},
    "With soft targets, hidden states and attention": {},
}


def main() -> None:
    train, dev = (list(minibert.read_data("classify", "sst2", split)) for split in ("train", "dev"))
    teacher = minibert.finetune("classify", train, dev=dev, settings=Settings(epochs=1, lr=3e-4))
    print(f"| | SST-2 accuracy |\n|---|---|\n| Teacher | {teacher.metrics['accuracy']:.3f} |")
    for row, weights in STUDENTS.items():
        scores = []
        for seed in SEEDS:
            settings = Settings(steps=1000, lr=3e-3, seed=seed)
            student = minibert.distill(
                teacher.model, train, dev=dev, size=SIZE, settings=settings, **weights
            )
            scores.append(student.metrics["accuracy"])
        print(f"| {row} | {statistics.mean(scores):.3f} ± {statistics.stdev(scores):.3f} |")


if __name__ == "__main__":
    logging.getLogger("minibert").setLevel("ERROR")
    with minibert.use("cpu"):
        main()
