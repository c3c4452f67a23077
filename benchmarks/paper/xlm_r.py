"""Does one model for many languages put a text near its translation?

Each of `multi30k`'s 1,014 English dev captions looks for its own among the German ones, by cosine,
after each language's mean is taken out. XLM-R never saw a translation, and the MiniLM learned from
millions. For XLM-R and RoBERTa a text's vector is the mean of layer 8.
"""

import lab
import numpy as np
from report import report
from small_runs import columns_of

import minibert
from minibert.text.internals import words_of

MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def translations_found(model: str | None, seed: int) -> dict[str, float]:
    dev = list(minibert.read_data("seq2seq", "multi30k", "dev"))
    texts = [example.text for example in dev] + [example.label for example in dev]
    if model:
        options = {} if model == MINILM else {"layers": [8], "pooling": "mean"}
        vectors = minibert.embed(model, texts, **options)
    else:
        bags = [set(words_of(lab.tokenizer(), text)) for text in texts]
        vectors = np.array([[word in bag for bag in bags] for word in sorted(set().union(*bags))]).T
    english, german = (x - x.mean(axis=0) for x in np.split(vectors, 2))
    nearest = (english @ german.T / np.linalg.norm(german, axis=1)).argmax(axis=1)
    return {"Translations found": float(np.mean(nearest == np.arange(len(dev))))}


if __name__ == "__main__":
    sides = {"Multilingual MiniLM": MINILM, "XLM-R": "xlm-r", "RoBERTa": "roberta"}
    columns = columns_of(translations_found, sides | {"Shared words": None}, [0])
    report("xlm_r", "Finding a caption's translation", columns, {})
