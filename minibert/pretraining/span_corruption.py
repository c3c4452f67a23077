"""T5's objective (Raffel et al., 2020, sections 3.1.4 and 3.3.4): cut spans out of a text.

    text     the ferry left the lake at dawn
    source   the <0> the lake <1> dawn
    target   <0> ferry left <1> at

One sentinel stands for a whole span, so the model must guess its length too.
"""

import numpy as np

MEAN_SPAN = 3  # tokens


def noise_spans(length: int, rate: float, rng: np.random.Generator) -> list[tuple[int, int]]:
    """Starts and stops of spans that hold `rate` of the tokens, at least one, and never touch."""
    hidden = max(1, round(rate * length))
    gaps = length - hidden + 1  # before, between and after the tokens that stay
    count = min(max(1, round(hidden / MEAN_SPAN)), gaps)
    cuts = np.sort(1 + rng.permutation(hidden - 1)[: count - 1])  # among the hidden tokens
    places = np.sort(rng.permutation(gaps)[:count])  # each span goes into a gap of its own
    return list(zip(places + np.append(0, cuts), places + np.append(cuts, hidden)))


def cut_out(
    ids: list[int], spans: list[tuple[int, int]], sentinels: list[int]
) -> tuple[list[int], list[int]]:
    """The source and the target."""
    source, target, done = [], [], 0
    for number, (start, stop) in enumerate(spans):
        sentinel = sentinels[number % len(sentinels)]
        source += [*ids[done:start], sentinel]
        target += [sentinel, *ids[start:stop]]
        done = stop
    return source + ids[done:], target
