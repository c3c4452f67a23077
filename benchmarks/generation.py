"""Time greedy generation against transformers, for docs/performance.md. Needs the `peers` extra.

The two take turns, in float32 and with as many threads, and must write the same text.
"""

import time
from functools import partial

import torch
import transformers
from report import Row

import minibert
from minibert.checkpoints.formats import aliases
from minibert_kernels.cpu.machine import THREADS

TEXT = (
    "The harbour ferry was cancelled on Monday because thick fog covered the lake. The company "
    "said that service would resume on Tuesday, and that tickets would be refunded. "
)
WORKLOADS = {
    "t5, a translation": f"translate English to German: {TEXT}",
    "t5, a summary of 400 tokens": f"summarize: {TEXT * 11}",
    "flan-t5, a translation": f"translate English to German: {TEXT}",
    "gpt2, a continuation": TEXT.strip(),
}
TOKENS, ROUNDS = 40, 7


def race(name: str, text: str) -> Row:
    alias, row = name.partition(",")[0], Row(name)
    kind = "AutoModelForCausalLM" if alias == "gpt2" else "AutoModelForSeq2SeqLM"
    theirs = getattr(transformers, kind).from_pretrained(aliases()[alias]).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(aliases()[alias])

    def by_transformers() -> str:
        with torch.inference_mode():
            ids = theirs.generate(**tokenizer(text, return_tensors="pt"), max_new_tokens=TOKENS)
        return tokenizer.decode(ids[0], skip_special_tokens=True)

    by_minibert = partial(minibert.generate, minibert.load(alias), text, tokens=TOKENS)
    for turn in range(ROUNDS + 1):  # the first is a warm-up
        texts = set()
        for contender, write in ("minibert", by_minibert), ("transformers", by_transformers):
            time.sleep(0.25)  # for the other's threads to stop spinning
            started = time.perf_counter()
            texts.add(write())
            if turn:
                row.seconds.setdefault(contender, []).append(time.perf_counter() - started)
        if len(texts) > 1:
            raise AssertionError(f"the texts differ: {texts}")
    return row


if __name__ == "__main__":
    torch.set_num_threads(THREADS)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    minibert.messages.log.setLevel("ERROR")
    print("| Workload | minibert, ms | Over transformers |\n| --- | --- | --- |")
    with minibert.use("cpu"):
        for row in map(race, WORKLOADS, WORKLOADS.values()):
            ratio = row.speed_up("minibert", "transformers")
            print(f"| {row.name} | {row.milliseconds('minibert'):,.0f} | {ratio} |", flush=True)
