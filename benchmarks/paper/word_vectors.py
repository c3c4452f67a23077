"""word2vec, GloVe and fastText on one probe: a frozen vector's part of speech.

Each reads 6 million tokens of `wikipedia` and `books`, or for GloVe as many counts, at the default
learning rate. An unseen word is in neither that corpus nor the probe's training set.
"""

import functools
import re

import baselines
import lab
import numpy as np
import tuning
from report import report
from small_runs import columns_of, pretrained

import minibert
from minibert.architectures.pretraining import Options
from minibert.workflows.corpora import reader

PROBE = tuning.TAGS._replace(frozen=True)


@functools.cache
def seen_words() -> set[str]:
    texts = [text for _, text in reader(["wikipedia", "books"], None, None, None)()]
    texts += [" ".join(example.words) for example in tuning.examples(PROBE, "dev")[0]]
    return set(re.findall(r"[a-z]+", " ".join(texts).lower()))


def probed_vectors(side: tuple[str, int | None], seed: int) -> dict[str, float]:
    (name, tokens), (train, dev) = side, tuning.examples(PROBE, "dev")
    settings, size = (
        minibert.Settings(tokens=tokens, lr=1e-2, seed=seed),
        minibert.Config.of_size("tiny"),
    )
    model = pretrained(name, size, lab.corpus(), lab.tokenizer(), Options(), settings)
    for parameter in model.parameters.values():  # the same scale for all, and so one rate suits
        with parameter.edit() as value:
            value /= value.std() or 1
    settings = minibert.Settings(epochs=PROBE.epochs, lr=3e-2, seed=seed, batch_size=16)
    tagger = minibert.finetune(
        "tag", train, model=model, dev=dev[:1], frozen=True, settings=settings
    )
    guesses = [tag for guess in minibert.predict(tagger.model, dev) for tag in guess["tags"]]
    right = np.array(guesses) == [tag for example in dev for tag in example.label]
    words = [word.lower() for example in dev for word in example.words]
    is_unseen = [bool(re.fullmatch("[a-z]+", x)) and x not in seen_words() for x in words]
    return {"Tags, all words": right.mean(), "Tags, unseen words": right[is_unseen].mean()}


if __name__ == "__main__":
    sides = {name: (name, 6_000_000) for name in ("word2vec", "GloVe", "fastText")}
    columns = columns_of(probed_vectors, sides | {"Random vectors": ("word2vec", None)})
    columns["Tags, all words"]["A word's commonest tag"] = [baselines.commonest_tag(PROBE)]
    report("word_vectors", "Vectors from guesses, from counts and from letters", columns, {})
