"""How many steps a run takes: from --steps, --epochs, --tokens or --minutes."""

import math
import statistics
import time
from collections.abc import Callable

from minibert.data.items import lengths_in
from minibert.randomness import generator
from minibert.training.objective import Objective
from minibert.training.ranks import current_team
from minibert.training.settings import Settings

_SAMPLE = 4096  # items, whose mean length stands for that of all
_LONGEST_TRIAL = 10  # seconds


def total_steps(settings: Settings, objective: Objective) -> int:
    per_epoch = math.ceil(len(objective) / settings.batch_size)
    epochs = settings.tokens / tokens_in(objective) if settings.tokens else settings.epochs or 3
    return settings.steps or math.ceil(epochs * per_epoch)


def tokens_in(objective: Objective) -> float:
    """How many tokens an epoch reads, with [CLS] and [SEP]. It is the same for every seed."""
    rng = generator(0, "length")
    items = objective.items(rng.permutation(len(objective))[:_SAMPLE], rng)
    return sum(lengths_in(*items)) * len(objective) / len(items)


def steps_in(minutes: float, take_step: Callable[[int], object]) -> int:
    """Time some trial steps, for a twentieth of the minutes at most. Every rank must ask."""
    team, times = current_team(), list[float]()
    take_step(0)  # the first compiles the kernels, and allocates their buffers
    while not times or team.any(sum(times) < min(60 * minutes / 20, _LONGEST_TRIAL)):
        started = time.perf_counter()
        take_step(len(times) + 1)
        times.append(time.perf_counter() - started)
    return team.agreed(max(round(60 * minutes / statistics.median(times)), 1))
