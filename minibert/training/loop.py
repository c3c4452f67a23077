"""The training loop: `train_step` again and again, with a log, checkpoints and Ctrl-C."""

import functools
import math
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from itertools import pairwise

from minibert.architectures.model import Model
from minibert.arrays import Array, LossBackward
from minibert.backends import current_backend
from minibert.data.items import Item, lengths_in
from minibert.messages import MinibertError, log, progress
from minibert.randomness import dropout_keys, generator
from minibert.training.adamw import AdamW
from minibert.training.budget import require_room_to_train
from minibert.training.guard import Guard, NotFinite
from minibert.training.holding import Holding, holding_of
from minibert.training.interrupts import noting_interrupts, stop
from minibert.training.length import steps_in, total_steps
from minibert.training.muon import Muon
from minibert.training.objective import Objective
from minibert.training.ranks import Team, current_team
from minibert.training.run_folder import RunFolder
from minibert.training.schedule import learning_rate
from minibert.training.settings import Settings
from minibert.training.ulmfit import LayerwiseAdamW, LayerwiseMuon
from minibert.training.watching import Callback, Exam, Watcher


def train(
    model: Model,
    objective: Objective,
    settings: Settings,
    folder: RunFolder,
    rate_of: Callable[[str], float] = lambda name: 1.0,
    exam: Exam | None = None,
    callback: Callback | None = None,
    held: Holding | None = None,
) -> None:
    """Train `model` in place. A step depends only on the seed, its number and the weights."""
    assert settings.lr is not None
    team, held = current_team(), held or holding_of(model, settings)
    watcher = Watcher(settings, folder, exam, callback, held.best_of.flat)
    first_items = _items(objective, settings, 0)[:: held.peers.size]
    require_room_to_train(held.model, first_items, settings.accumulate, rate_of)
    held.model.to(current_backend().name)
    if settings.minutes:
        total = folder.planned_steps() or _steps_in_time(held, objective, settings, rate_of)
    else:
        total = total_steps(settings, objective)
    guard = _guard(held, settings, total, rate_of)
    with held.as_whole(guard) as whole:
        first = folder.begin(model, whole, objective, settings, total)
        log.info(f"Training {model} for {total:,} steps, at a peak rate of {settings.lr:g}.")
    bar = progress(total=total, initial=first, desc="Training", unit=" steps")
    with bar, noting_interrupts() as signals:  # so that none lands in the middle of an update
        for step in range(first, total):
            lr = learning_rate(step, total, settings.lr, settings.warmup)
            entry = _take_step(held, objective, settings, guard, step, lr)
            if step + 1 == total:
                held.finish()
                folder.protect(model)
            if watcher.is_due(step + 1, total):
                bar.clear()
            with held.as_whole() if watcher.will_look(step + 1, total) else nullcontext():
                watcher.after_step(model, entry, total)
            speed = entry["tokens_per_second"]
            recent = [entry["loss"] for entry in folder.history[-20:]]
            bar.set_postfix_str(f"loss {sum(recent) / len(recent):.3f}, {speed:,} tokens/s", False)
            bar.update()
            if team.any(bool(signals)):
                with held.as_whole(guard) as whole:
                    folder.save_checkpoint(model, whole, announce=True)
                team.wait()  # the first rank to leave ends the job
                stop(signals[0] if signals else signal.SIGINT)
            if settings.save_every and (step + 1) % settings.save_every == 0:
                with held.as_whole(guard) as whole:
                    folder.save_checkpoint(model, whole)
    held.finish()
    if signals:  # one came just as the last step ended
        stop(signals[0])
    if settings.keep_best:
        watcher.go_back_to_best()
        held.finish()


def _take_step(
    held: Holding, objective: Objective, settings: Settings, guard: Guard, step: int, lr: float
) -> dict[str, float]:
    """Returns the step's line of the log."""
    started, items = time.perf_counter(), _items(objective, settings, step)
    keys = dropout_keys(settings.seed, step, len(items))
    loss_of = functools.partial(loss_of_part, held.model, objective, items, keys)
    try:
        with held.computing():
            loss, norm = guard.train_step(
                loss_of, parts_of(len(items), settings.accumulate, held.peers), lr
            )
    except MinibertError as error:
        advice = "; try a lower --lr" if isinstance(error, NotFinite) and step else ""
        cause = str(error).rstrip(".") + advice
        raise MinibertError(f"Stopped at step {step + 1}, before its update: {cause}.") from None
    tokens = sum(lengths_in(*items))
    speed = round(tokens / (time.perf_counter() - started))
    entry = {"step": step + 1, "loss": loss, "lr": lr, "grad_norm": norm}
    return entry | {"tokens": tokens, "tokens_per_second": speed}


def _steps_in_time(
    held: Holding, objective: Objective, settings: Settings, rate_of: Callable[[str], float]
) -> int:
    """The trial steps have a rate of zero and an optimiser of their own, so they leave no trace."""
    assert settings.minutes is not None
    guard = _guard(held, settings, 0, rate_of)
    trial = functools.partial(_take_step, held, objective, settings, guard, lr=0.0)
    return steps_in(settings.minutes, trial)


def parts_of(count: int, parts: int, team: Team | None = None) -> list[slice]:
    """This rank's share of a step's items, in at most so many parts."""
    share = (team or current_team()).share(count)
    bounds = {share.start + len(share) * part // parts for part in range(parts + 1)}
    return [slice(start, end) for start, end in pairwise(sorted(bounds))]


def loss_of_part(
    model: Model, objective: Objective, items: Sequence[Item], keys: Array, part: slice
) -> tuple[Array, LossBackward[None]]:
    return objective.loss(model, items[part], items, keys[part])


def _guard(held: Holding, settings: Settings, total: int, rate_of: Callable[[str], float]) -> Guard:
    is_muon = settings.optimizer == "muon"
    kind: Callable[..., AdamW] = Muon if is_muon else AdamW
    if settings.layer_decay != 1 or settings.gradual_unfreezing:
        thaw_over = total if settings.gradual_unfreezing else 0
        layerwise = LayerwiseMuon if is_muon else LayerwiseAdamW
        kind = functools.partial(layerwise, decay=settings.layer_decay, thaw_over=thaw_over)
    parameters, betas = held.trained, (0.9, settings.beta2)
    optimizer = kind(parameters, weight_decay=settings.weight_decay, betas=betas, rate_of=rate_of)
    return Guard(parameters, optimizer, held.peers.add_up)


def _items(objective: Objective, settings: Settings, step: int) -> list[Item]:
    epoch, place = divmod(step, math.ceil(len(objective) / settings.batch_size))
    order = _shuffled(len(objective), settings.seed, epoch)
    indices = order[place * settings.batch_size : (place + 1) * settings.batch_size]
    return objective.items(indices, generator(settings.seed, "items", step))


@functools.lru_cache(maxsize=1)
def _shuffled(size: int, seed: int, epoch: int) -> Array:
    return generator(seed, "order", epoch).permutation(size)
