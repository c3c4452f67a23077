"""Section 5.1: does reading in both directions beat reading from left to right?"""

from collections import Counter
from typing import Any

import comparing
import tuning
from lab import SEEDS, Run
from report import report
from store import measure

import minibert

TAGS, FEW_TAGS = (x._replace(task="tag-at-last-piece") for x in (tuning.TAGS, tuning.FEW_TAGS))


def mistakes(run: Run, lr: float) -> dict[str, Any]:
    """How often each word of the dev set gets a wrong tag, for the words that often occur."""
    model = tuning.fine_tune(run, TAGS, lr, run.seed, "dev").model
    dev = tuning.examples(TAGS, "dev")[1]
    counts, wrong = Counter(word.lower() for example in dev for word in example.words), Counter()
    for example, guess in zip(dev, minibert.predict(model, dev)):
        for word, tag, guessed in zip(example.words, example.label, guess["tags"], strict=True):
            wrong[word.lower()] += tag != guessed
    return {"words": {w: [n, counts[w]] for w, n in wrong.items() if n and counts[w] >= 10}}


def differing_words(sides: dict[str, Run]) -> list[dict[str, Any]]:
    """The twelve words on which the two differ most, either way, with their mean mistakes."""
    rates, wrong, counts = comparing.tuning_rates(sides, TAGS), {}, {}
    for side, run in sides.items():
        wrong[side] = Counter()
        for result in measure(mistakes, [(run._replace(seed=x), rates[side]) for x in SEEDS]):
            for word, (n, counts[word]) in result["words"].items():
                wrong[side][word] += n / len(SEEDS)
    both, left = wrong.values()
    words = sorted(counts, key=lambda word: (-abs(left[word] - both[word]), word))[:12]
    return [
        {"word": word, "count": counts[word]} | {x: round(wrong[x][word], 1) for x in sides}
        for word in words
    ]


if __name__ == "__main__":
    leftward = comparing.at_equal_compute(architecture="leftward")
    sides = comparing.with_best_rates({"Masked": comparing.BASE, "Left-to-right": leftward})
    columns = {
        "Tags, all sentences": comparing.fine_tuned(sides, TAGS),
        "Tags, 200 sentences": comparing.fine_tuned(sides, FEW_TAGS),
        "SST-2": comparing.fine_tuned(sides, tuning.SENTIMENT),
    }
    words = differing_words(sides)
    report("direction", "Both directions, or one", columns, sides, mistakes=words)
    print(*words, sep="\n")
