"""BLEU (Papineni et al., 2002), as a fraction, for a set of texts with one reference each."""

import math
from collections import Counter
from collections.abc import Sequence


def bleu(written: Sequence[Sequence[str]], wanted: Sequence[Sequence[str]]) -> float:
    """The geometric mean of the shares of runs of 1 to 4 words that the references have too.

    Writing too little would raise those shares, so it is penalised.
    """
    logs = []
    for size in range(1, 5):
        runs = [(_runs(a, size), _runs(b, size)) for a, b in zip(written, wanted, strict=True)]
        if not (found := sum((ours & theirs).total() for ours, theirs in runs)):
            return 0.0
        logs.append(math.log(found / sum(ours.total() for ours, _ in runs)))
    brevity = min(0, 1 - sum(map(len, wanted)) / sum(map(len, written)))
    return math.exp(brevity + sum(logs) / len(logs))


def _runs(words: Sequence[str], size: int) -> Counter[tuple[str, ...]]:
    return Counter(tuple(words[i : i + size]) for i in range(len(words) - size + 1))
