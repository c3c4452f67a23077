"""A fair comparison: equal compute, a rate searched for each side, and three seeds."""

from collections.abc import Callable, Mapping
from typing import Any

import baselines
import lab
import tuning
from lab import SEEDS, Run
from store import measure

BASE = Run(tokens=3_000_000)
Sides = Mapping[str, Any]  # by name: a Run, or the name of a published model
Column = dict[str, list[float]]  # by side: a value for each seed


def flops_a_token(run: Run) -> float:
    """Six for each weight that a token meets, and twelve for each feature of each key it sees."""
    model, h = lab.untrained(run._replace(first_weights=False)), run.hidden_size
    masked = model.architecture.pretraining.masked
    layers = sum(p.value.size for name, p in model.parameters.items() if ".layer." in name)
    head = (h + len(model.tokenizer)) * h * (run.mask_rate if masked else 1)
    passage = 105 if masked else 105 / 2  # tokens, on average
    keys = sum(
        run.window + 1 if depth % run.global_every else passage for depth in range(run.layers)
    )
    return 6 * (layers + head) + 12 * keys * h


def at_equal_compute(**changes: Any) -> Run:
    run = BASE._replace(**changes)
    return run._replace(
        tokens=int(round(BASE.tokens * flops_a_token(BASE) / flops_a_token(run), -4))
    )


def best_values(
    function: Callable[..., dict[str, Any]],
    call: Callable[[str, float], tuple],
    starts: Mapping[str, float],
    merit: Callable[[dict[str, Any]], float],
    factor: float,
) -> dict[str, float]:
    """From each side's start, go up or down by the factor until both neighbours are worse."""
    steps = dict.fromkeys(starts, 0)

    def value(side: str, step: int) -> float:
        return float(f"{starts[side] * factor**step:.2g}")

    while True:
        near = [(side, step + move) for side, step in steps.items() for move in (0, -1, 1)]
        results = measure(function, [call(side, value(side, step)) for side, step in near])
        merits = dict(zip(near, map(merit, results)))
        best = {side: max((k for k in near if k[0] == side), key=merits.get)[1] for side in steps}
        if best == steps:
            return {side: value(side, step) for side, step in steps.items()}
        steps = best


def with_best_rates(sides: Sides) -> dict[str, Run]:
    """Each side's pretraining rate, by its own loss on the tuning split."""
    rates = best_values(
        lab.own_loss,
        lambda side, lr: (sides[side]._replace(lr=lr),),
        {side: run.lr for side, run in sides.items()},
        lambda result: -result["loss"],
        factor=2,
    )
    return {side: run._replace(lr=rates[side]) for side, run in sides.items()}


def with_seed(start: Run | str, seed: int) -> Run | str:
    return start if isinstance(start, str) else start._replace(seed=seed)


def for_each_seed(function: Callable, call: Callable, sides: Sides, key: str) -> Column:
    results = iter(measure(function, [call(side, seed) for side in sides for seed in SEEDS]))
    return {side: [next(results)[key] for _ in SEEDS] for side in sides}


def held_out(sides: Sides, key: str = "loss") -> Column:
    def call(side: str, seed: int) -> tuple:
        return with_seed(sides[side], seed), "held out"

    return for_each_seed(lab.losses, call, sides, key)


def tuning_rates(sides: Sides, test: tuning.Test) -> dict[str, float]:
    return best_values(
        tuning.tuned,
        lambda side, lr: (sides[side], test, lr, 0, "tuning"),
        {side: 3e-4 if isinstance(x, str) else 3e-3 for side, x in sides.items()},
        lambda result: result["score"],
        factor=3,
    )


def fine_tuned(sides: Sides, test: tuning.Test) -> Column:
    """A seed decides both the pretraining and the fine-tuning. The baselines come last."""
    sides = {**sides, "No pretraining": Run(tokens=0)}
    rates = tuning_rates(sides, test)

    def call(side: str, seed: int) -> tuple:
        return with_seed(sides[side], seed), test, rates[side], seed, "dev"

    column = for_each_seed(tuning.tuned, call, sides, "score")
    if test.task.startswith("tag"):
        return column | {"A word's commonest tag": [baselines.commonest_tag(test)]}
    return column | {"A bag of words": [baselines.bag_of_words(test)]}


def neighbours() -> Column:
    (result,) = measure(baselines.neighbours, [("held out",)])
    return {"Counts of neighbours": [result["loss"]], "Token counts": [result["unigram_loss"]]}
