"""What is each choice of `--recipe laptop` worth? Each row undoes one, on the tuning split."""

import comparing
import lab
from report import report
from store import measure

UNDONE = {
    "AdamW for Muon": {"optimizer": "adamw", "lr": 2e-3},
    "The paper's first weights": {"first_weights": False},
    "No window": {"global_every": 1},
    "15% of the tokens chosen": {"mask_rate": 0.15},
    "80% masks, 10% random": {"mixture": (0.8, 0.1)},
    "Weight decay of 0.01": {"weight_decay": 0.01},
    "Dropout of 0.1": {"dropout": 0.1},
    "L=4 and H=128": {"layers": 4, "hidden_size": 128, "heads": 2, "feed_forward_size": 512},
}

if __name__ == "__main__":
    sides = {name: comparing.BASE._replace(**changes) for name, changes in UNDONE.items()}
    sides |= comparing.with_best_rates({"AdamW for Muon": sides["AdamW for Muon"]})
    seeds = [comparing.BASE._replace(seed=seed) for seed in lab.SEEDS]
    results = measure(lab.losses, [(run, "tuning") for run in [*seeds, *sides.values()]])
    losses = [result["loss"] for result in results]
    column = {"The recipe": losses[: len(seeds)]}
    column |= {name: [loss] for name, loss in zip(sides, losses[len(seeds) :])}
    sides["The recipe"] = comparing.BASE
    report("recipe", "The laptop recipe, less one choice", {"Tuning loss": column}, sides)
