"""MPNet knows positions in two ways. Which does all-mpnet-base-v2 need, on `stsb`'s dev set?

The table of distances is set to zero, or every row of the table of positions to their mean.
"""

import baselines
import numpy as np
import tuning
from report import report
from scipy.stats import spearmanr
from small_runs import columns_of

import minibert
from minibert.architectures.tensors import POSITIONS
from minibert.relatives.mpnet import DISTANCES


def similarity_without(tables: tuple[str, ...], seed: int) -> dict[str, float]:
    model, dev = minibert.load("mpnet"), tuning.examples(tuning.SIMILARITY, "dev")[1]
    for name in tables:
        with model.parameters[name].edit() as table:
            table[...] = 0 if name == DISTANCES else table.mean(axis=0)
    a, b = np.split(minibert.embed(model, [e.text for e in dev] + [e.pair for e in dev]), 2)
    return {"Spearman": float(spearmanr((a * b).sum(axis=1), [e.label for e in dev])[0])}


if __name__ == "__main__":
    sides = {"Both": (), "Distances alone": (POSITIONS,), "Positions alone": (DISTANCES,)}
    columns = columns_of(similarity_without, sides | {"Neither": (POSITIONS, DISTANCES)}, [0])
    columns["Spearman"]["A bag of words"] = [baselines.bag_of_words(tuning.SIMILARITY)]
    report("mpnet", "MPNet's two kinds of position", columns, {})
