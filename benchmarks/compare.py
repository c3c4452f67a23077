"""Time minibert against what its users would otherwise pick, for docs/performance.md.

    python benchmarks/compare.py [--only WORD] [--rounds N] [--write]
    python benchmarks/compare.py --backend cuda [--precision mixed]

Needs the `race` extra, the sst2 data set, and an otherwise idle machine. `--only Race` runs just
the inference of base, in every library and precision. On a GPU, gpu.py also races torch.compile,
and needs no download.
"""

import argparse
import compileall
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from report import Row, race_tables, table, write_docs

import minibert
import minibert_kernels
from minibert.backends import backend_named
from minibert_kernels.cpu.machine import HAS_BFLOAT16, THREADS

CONTENDERS = str(Path(__file__).with_name("contenders.py"))
ENVIRONMENT = os.environ | {"OMP_NUM_THREADS": str(THREADS), "MINIBERT_THREADS": str(THREADS)}
# Name, model, and (batch, length), or how many batches of SST-2 make a pass.
WORKLOADS: list[tuple[str, str, Any]] = [
    ("Infer base 1x512", "base", (1, 512)),
    ("Train base 8x128", "base", (8, 128)),
    ("Train Tiny 32x64", "tiny", (32, 64)),
    ("Train base, SST-2", "base", 4),
    ("Train Tiny, SST-2", "tiny", 40),
]
GPU_WORKLOADS = [("Infer base 32x128", "base", (32, 128)), ("Train base 32x128", "base", (32, 128))]
MODERN_WORKLOADS = [  # which run only when --only names them
    ("Infer ModernBERT 8x128", "modernbert", (8, 128)),
    ("Infer ModernBERT 1x2048", "modernbert", (1, 2048)),
    ("Train ModernBERT 2x512", "modernbert", (2, 512)),
]
RACERS = {
    "float32": ["minibert", "torch", "onnx", "openvino"],
    "mixed": ["minibert", "torch", "openvino"],
    "int8": ["minibert", "onnx", "ctranslate2"],
}
EXACT = "minibert float32"  # what fidelity is measured against
START = "Start to first fill-mask"


def classifier_folder(model: str, scratch: Path) -> str:
    """The same weights for everyone, head included."""
    folder = scratch / model
    if not folder.exists():
        settings = minibert.Settings(steps=1, lr=1e-9)
        minibert.finetune("classify", "sample", model=model, output=folder, settings=settings)
    return str(folder)


def jobs_for(
    name: str, folder: str, shape: Any, args: argparse.Namespace
) -> dict[str, dict[str, Any]]:
    rng, train = np.random.default_rng(0), name.startswith("Train")
    job = {"model": folder, "train": train, "threads": THREADS}
    job |= {"backend": args.backend, "precision": args.precision}
    job["rounding"] = backend_named(args.backend).rounding(args.precision)
    if isinstance(shape, tuple):
        job["ids"] = [rng.integers(1000, 30000, shape).tolist()]
        job["labels"] = [rng.integers(2, size=shape[0]).tolist()]
        jobs = dict.fromkeys(["minibert", "torch"], job)
        if train and args.bfloat16:
            mixed = job | {"precision": "mixed", "rounding": "bfloat16"}
            jobs |= dict.fromkeys(["minibert mixed", "torch mixed"], mixed)
        return jobs
    tokenizer = minibert.load_tokenizer(folder)
    rows = [
        (tokenizer.encode(e.text).ids, int(e.label)) for e in minibert.read_data("classify", "sst2")
    ]

    def with_batches(batches: Any) -> dict[str, Any]:
        ids, labels = ([[rows[i][part] for i in batch] for batch in batches] for part in (0, 1))
        return job | {"ids": ids, "labels": labels}

    shuffled = with_batches(rng.permutation(len(rows))[: 32 * shape].reshape(-1, 32))
    # Batches from evenly spaced places in the whole set, sorted by length: hardly any padding.
    by_length = np.argsort([len(ids) for ids, _ in rows], kind="stable")
    starts = ((np.arange(shape) + 0.5) / shape * len(rows)).astype(int)
    ordered = with_batches([by_length[start : start + 32] for start in starts])
    return {"minibert": shuffled, "torch": shuffled, "torch sorted": ordered}


def measure(name: str, jobs: dict[str, dict[str, Any]], rounds: int) -> Row:
    def ask(process: Any, order: object) -> Any:
        print(json.dumps(order), file=process.stdin, flush=True)
        reply = json.loads(process.stdout.readline())
        time.sleep(0.25)  # let its threads stop spinning before the next one starts
        return reply

    row = Row(name)
    with ExitStack() as stack:
        processes, answers = {}, {}
        for contender, job in jobs.items():
            command = [sys.executable, CONTENDERS, contender.split()[0]]
            pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            process = stack.enter_context(subprocess.Popen(command, env=ENVIRONMENT, **pipes))
            processes[contender], answers[contender] = process, ask(process, job)
            if job["ids"] is jobs.get("minibert", {}).get("ids"):
                slack = 50 if job["precision"] == "mixed" else 1
                np.testing.assert_allclose(
                    answers[contender],
                    answers["minibert"],
                    rtol=2e-3 * slack,
                    atol=1e-3 * slack,
                    equal_nan=False,
                )
        if exact := answers.get(EXACT):
            row.cosines = {name: mean_cosine(answer, exact) for name, answer in answers.items()}
        for turn in range(rounds + 1):
            for contender, process in processes.items():
                reply = ask(process, 0.4)
                row.peak[contender] = reply["peak"]
                if turn:  # the first is a warm-up
                    seconds = reply["seconds"] / len(jobs[contender]["ids"])
                    row.seconds.setdefault(contender, []).append(seconds)
    return row


def mean_cosine(answer: list[float], exact: list[float]) -> float:
    a, b = (np.reshape(x, (-1, minibert.Config().hidden_size)) for x in (answer, exact))
    return float(np.mean((a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)))


def race(scratch: Path, args: argparse.Namespace) -> list[Row]:
    """On real text, since the large features that make int8 hard come with it."""
    folder, rows = classifier_folder("base", scratch), []
    subprocess.run([sys.executable, CONTENDERS, "export", folder], check=True, capture_output=True)
    tokenizer = minibert.load_tokenizer(folder)
    texts = [example.text for example in minibert.read_data("classify", "sst2", "dev")]
    for size, length in (1, 16), (1, 128), (8, 128):
        passages = (" ".join(texts[20 * i : 20 * i + 20]) for i in range(size))
        ids = [[tokenizer.encode(passage, None, length).ids for passage in passages]]
        job = {"model": folder, "train": False, "threads": THREADS, "backend": "cpu", "ids": ids}
        job |= {"whole": True, "rounding": "bfloat16"}
        jobs = {
            f"{library} {precision}": job | {"precision": precision}
            for precision, libraries in RACERS.items()
            for library in libraries
            if precision != "mixed" or library == "minibert" or args.bfloat16
        }
        rows.append(measure(f"{size}x{length}", jobs, args.rounds))
    return rows


def measure_start(rounds: int) -> Row:
    text, row = "Paris is the [MASK] of France.", Row(START)
    pipeline = "transformers.pipeline('fill-mask', 'google-bert/bert-base-uncased')"
    commands = {
        "minibert": ["-m", "minibert", "fill-mask", text, "--model", "base", "--top-k", "1"],
        "torch": ["-c", f"import transformers; print({pipeline}({text!r})[0]['token_str'])"],
    }
    for turn in range(rounds + 1):
        answers = set()
        for contender, arguments in commands.items():
            started, offline = time.perf_counter(), ENVIRONMENT | {"HF_HUB_OFFLINE": "1"}
            done = subprocess.run(
                [sys.executable, *arguments], env=offline, check=True, capture_output=True
            )
            answers.add(done.stdout.split()[-1])
            if turn:
                row.seconds.setdefault(contender, []).append(time.perf_counter() - started)
        if len(answers) > 1:
            raise AssertionError(f"the answers differ: {answers}")
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the workloads whose name has this in it")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--write", action="store_true", help="update the docs' table and plot")
    parser.add_argument("--backend", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--precision", choices=["float32", "mixed"], default="float32")
    parser.add_argument(
        "--bfloat16",
        action="store_true",
        default=HAS_BFLOAT16,
        help="race the peers in bfloat16 even without its instructions, however slow they are",
    )
    args = parser.parse_args()
    if args.write and (
        args.only not in ("", "Race") or args.backend != "cpu" or args.precision != "float32"
    ):
        parser.error("--write replaces whole tables: the race's, or all of the CPU's")
    rows, raced, args.bfloat16 = [], [], args.bfloat16 and args.backend == "cpu"
    with tempfile.TemporaryDirectory() as scratch, minibert.use("cpu"):
        if args.only in "Race" and args.backend == "cpu":
            raced = race(Path(scratch), args)
            print(race_tables(raced), end="\n\n", flush=True)
        on_cpu = MODERN_WORKLOADS if "ModernBERT" in args.only else WORKLOADS
        for name, model, shape in on_cpu if args.backend == "cpu" else GPU_WORKLOADS:
            if args.only in name:
                jobs = jobs_for(name, classifier_folder(model, Path(scratch)), shape, args)
                rows.append(measure(name, jobs, args.rounds))
                print(table(rows[-1:]).splitlines()[-1], file=sys.stderr)
    if args.only in START and args.backend == "cpu":
        minibert.load("base")  # so that it is cached
        for package in minibert, minibert_kernels:  # as pip would have, like torch's
            compileall.compile_dir(package.__path__[0], quiet=1)
        rows.append(measure_start(args.rounds))
    if rows:
        print(table(rows))
    if args.write:
        write_docs(raced, rows, args.rounds)


if __name__ == "__main__":
    main()
