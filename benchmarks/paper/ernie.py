"""How much does the rest of a name give away, and what does hiding it too teach?

First BERT-base guesses the tokens of `uner_ewt`'s dev names of several words: each one alone, or a
name's all at once. Then two small BERTs learn a toy language, one with each kind of masking. Each
of its places has one shop for each trade, with a made-up name of two words. With both hidden, only
the trade and the place together say which shop it is.
"""

import itertools
import re

import numpy as np
from report import report
from small_runs import TOY, columns_of, pretrained, toy_language

import minibert
from minibert.architectures.pretraining import Options
from minibert.workflows.phrases import phrases_in

NAMES = [f"first{number} second{number}" for number in range(100)]
SENTENCES = [
    f"{name} is the only trade{trade} shop in the town of place{place} ."
    for name, (trade, place) in zip(NAMES, itertools.product(range(10), repeat=2))
]


def recalled_names(side: tuple[bool, int], seed: int) -> dict[str, float]:
    (whole, steps), (corpus, tokenizer) = side, toy_language(SENTENCES)
    options = Options(phrases=phrases_in(NAMES, tokenizer, corpus) if whole else None)
    settings = minibert.Settings(steps=steps, batch_size=50, lr=3e-3, seed=seed)
    model = pretrained("bert", TOY, corpus, tokenizer, options, settings)
    batch = minibert.Batch.pack([tokenizer.encode(text) for text in SENTENCES], inference=True)

    def share_right(*places: int) -> float:
        rows = (batch.starts[:, None] + places).ravel()
        logits, _ = model.architecture.pretraining.guess(model, batch, rows)
        return float(np.mean(logits.argmax(axis=1) == batch.ids[rows]))

    return {"Right, half hidden": share_right(2), "Right, all hidden": share_right(1, 2)}


def real_names(whole: bool, seed: int) -> dict[str, float]:
    model, right = minibert.load("base"), []
    for example in minibert.read_data("tag", "uner_ewt", "dev"):
        ends = np.cumsum([1, *(len(model.tokenizer.pieces(word)) for word in example.words)])
        batch = minibert.Batch.pack(
            [model.tokenizer.encode(" ".join(example.words))], inference=True
        )
        for name in re.finditer("BI+", "".join(tag[0] for tag in example.label)):
            rows = np.arange(ends[name.start()], ends[name.end()])
            for hidden in [rows] if whole else rows[:, None]:
                logits, _ = model.architecture.pretraining.guess(model, batch, hidden)
                right += (logits.argmax(axis=1) == batch.ids[hidden]).tolist()
    return {"BERT-base, real names": float(np.mean(right))}


if __name__ == "__main__":
    columns = columns_of(real_names, {"Whole names": True, "Single tokens": False}, [0])
    for steps in 500, 1000, 2000:
        sides = {"Whole names": (True, steps), "Single tokens": (False, steps)}
        columns[f"Toy, {steps:,} steps"] = columns_of(recalled_names, sides)["Right, all hidden"]
    report("ernie", "The share of a name's hidden tokens that are guessed", columns, {})
