"""Does hiding a name whole teach what it stands for? A toy language of a hundred facts.

Each place has one shop for each trade, with a made-up name of two words. Half of a name gives the
other half away. With both hidden, only the trade and the place together say which shop it is.
"""

import itertools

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


if __name__ == "__main__":
    sides = {"Whole names": (True, 2000), "Single tokens": (False, 2000)}
    report("ernie", "Guessing a name", columns_of(recalled_names, sides), {})
