"""What stands beside a run and looks on: held-out scores, guesses, a live curve and a callback."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

from minibert.architectures.model import Model
from minibert.backends import place, to_host
from minibert.messages import MinibertError, log
from minibert.parameters import Parameter
from minibert.plots.live import LiveCurve
from minibert.training.metrics_log import plain
from minibert.training.ranks import current_team
from minibert.training.rescue import drawing
from minibert.training.run_folder import Best, RunFolder
from minibert.training.settings import Settings

Callback: TypeAlias = Callable[[dict[str, Any], Model], object]


class Exam(NamedTuple):
    """How to test the model as it stands, on held-out data."""

    scores: Callable[[], Mapping[str, Any]]  # the first of them says which model is the best
    guesses: Callable[[], list[str]]  # a few, as lines to read


class Watcher:
    def __init__(
        self,
        settings: Settings,
        folder: RunFolder,
        exam: Exam | None,
        callback: Callback | None,
        weights: Parameter,
    ) -> None:
        if exam is None and (settings.eval_every or settings.keep_best):
            raise MinibertError("--eval-every and --keep-best need held-out examples; give --dev.")
        if not (callback is None or callable(callback)):
            raise MinibertError("`callback` must be a function that takes (entry, model).")
        self._settings, self._folder, self._exam, self._callback = settings, folder, exam, callback
        self._weights = weights  # to keep the best of
        is_drawn = bool(settings.eval_every or settings.keep_best) and current_team().rank == 0
        self._curve = LiveCurve() if is_drawn else None

    def is_due(self, step: int, total: int) -> bool:
        """Steps count from 1. `--keep-best` alone looks ten times."""
        every = self._settings.eval_every or self._settings.keep_best * math.ceil(total / 10)
        return bool(every) and (step % every == 0 or step == total)

    def will_look(self, step: int, total: int) -> bool:
        return self._callback is not None or self.is_due(step, total)

    def after_step(self, model: Model, entry: dict[str, float], total: int) -> None:
        """Record a step's entry, with the held-out scores if they are due."""
        step, guesses = int(entry["step"]), {}
        if self._exam and self.is_due(step, total):
            with _quietly():  # what there is to say of the held-out data is said once, at the end
                scores, guesses["guesses"] = plain(self._exam.scores()), self._exam.guesses()
            numbers = {name: x for name, x in scores.items() if isinstance(x, float)}
            log.info(f"Step {step:,}: " + ", ".join(f"{n} {x:.4f}" for n, x in numbers.items()))
            for line in guesses["guesses"]:
                log.info(f"  {line}")
            entry = entry | {f"eval_{name}": x for name, x in numbers.items()}
            if self._settings.keep_best:
                self._keep_if_best(step, merit(scores))
        self._folder.record(**entry)
        if self._curve:
            with drawing():
                self._curve.update(self._folder.history, is_last=step == total)
        if self._callback:
            self._callback(entry | guesses, model)

    def go_back_to_best(self) -> None:
        """After a resume, only the first rank knows the best weights."""
        best, team = self._folder.best, current_team()
        with self._weights.edit() as values:
            if best:
                values[...] = place(best.weights)
            team.copy_from_first(values)
        self._folder.best_step = team.agreed(best.step if best else len(self._folder.history))
        log.info(f"Keeping the weights of step {self._folder.best_step:,}, which scored best.")

    def _keep_if_best(self, step: int, score: float | None) -> None:
        best = self._folder.best
        if score is not None and (best is None or score > best.merit):
            self._folder.best = Best(step, score, to_host(self._weights.value).copy())


def merit(scores: Mapping[str, Any]) -> float | None:
    """The first score, signed so that more is better. None if it is undefined."""
    name, value = next(iter(scores.items()), ("", None))
    if not isinstance(value, int | float):
        return None
    return -value if name.endswith(("loss", "error", "mse", "mae", "perplexity")) else value


@contextmanager
def _quietly() -> Iterator[None]:
    level = log.level
    log.setLevel("ERROR")
    try:
        yield
    finally:
        log.setLevel(level)
