"""What does each recipe learn from 9 million tokens, and what is that worth with few labels?"""

import json
from typing import Any

import comparing
import lab
import tuning
from report import report
from store import measure

import minibert
from minibert.checkpoints.hub import POCKET

SIDES = {"The paper's recipe": "paper", "The laptop recipe": "laptop", "pocket": "pocket"}


def scores(name: str) -> dict[str, Any]:
    folder = POCKET if name == "pocket" else lab.by_recipe(name)
    results = json.loads((folder / "results.json").read_text(encoding="utf-8"))
    return results | {"blimp": minibert.evaluate(folder, "blimp")}


if __name__ == "__main__":
    found = dict(zip(SIDES, measure(scores, [(name,) for name in SIDES.values()])))
    counts, grammar = comparing.neighbours(), {side: x["blimp"] for side, x in found.items()}
    columns = {
        "Held-out loss": {side: [x["masked_loss"]] for side, x in found.items()} | counts,
        "BLiMP": {side: [x["accuracy"]] for side, x in grammar.items()}
        | {"Token counts": [grammar["pocket"]["unigram_baseline"]]},
        "Tags, 200 sentences": comparing.fine_tuned(SIDES, tuning.FEW_TAGS),
    }
    report("laptop", "What pretraining on a laptop buys", columns, {})
