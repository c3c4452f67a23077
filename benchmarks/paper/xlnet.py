"""Are two hidden tokens independent? XLNet's own example, "New York", in a toy language.

Its sentences name one of eight cities of two words, at random, and both words are hidden. BERT
guesses each alone, and so believes in "new francisco". The best loss is ln 8 = 2.08 for the pair,
and the best for independent guesses is twice that. BERT can be asked twice, and is here too.
"""

import itertools

import numpy as np
from report import report
from scipy.special import log_softmax
from small_runs import TOY, columns_of, pretrained, toy_language

import minibert
from minibert.architectures.pretraining import Options

CITIES = ["new york", "san francisco", "hong kong", "cape town", "buenos aires", "tel aviv"]
CITIES += ["kuala lumpur", "addis ababa"]
PARTS = ["we", "they", "you"], ["flew to", "drove to", "live in"], CITIES, ["again", "now", "too"]


def two_hidden_words(side: tuple[str, bool], seed: int) -> dict[str, float]:
    (name, in_turn), sentences = side, [" ".join(words) for words in itertools.product(*PARTS)]
    corpus, tokenizer = toy_language(sentences)
    settings = minibert.Settings(steps=1500, lr=2e-3, seed=seed)
    model = pretrained(name, TOY, corpus, tokenizer, Options(mask_rate=1 / 3), settings)
    batch = minibert.Batch.pack([tokenizer.encode(text) for text in sentences], inference=True)

    def log_probabilities(*places: int) -> np.ndarray:
        rows = (batch.starts[:, None] + places).ravel()
        logits, _ = model.architecture.pretraining.guess(model, batch, rows)
        return log_softmax(logits, axis=1)[np.arange(len(rows)), batch.ids[rows]].reshape(
            -1, len(places)
        )

    first, second = log_probabilities(4, 5).T
    pairs = first + (log_probabilities(5)[:, 0] if in_turn else second)
    return {
        "Loss of the pair": float(-pairs.mean()),
        "Chance of a real city": float(len(CITIES) * np.exp(pairs).mean()),
    }


if __name__ == "__main__":
    sides = {
        "XLNet": ("xlnet", False),
        "BERT": ("bert", False),
        "BERT, asked twice": ("bert", True),
    }
    report("xlnet", "Two hidden words", columns_of(two_hidden_words, sides), {})
