"""A batch of only the newest tokens of some texts, for a model that is writing them."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import numpy as np

from minibert.arrays import Array
from minibert.model.batch import Batch
from minibert.model.encoder import Run
from minibert.ops.past import Past


@dataclass(frozen=True, eq=False)
class Continuation(Batch):
    _: KW_ONLY
    start: int  # how many tokens each text had before these
    pasts: Mapping[int, Past]  # what each layer has kept of those

    @cached_property
    def positions(self) -> Array:
        return self.start + super().positions


def continuation(texts: Array, start: int, pasts: Mapping[int, Past]) -> Continuation:
    """What comes after the first `start` tokens of (B, T) texts."""
    ids, lengths = texts[:, start:].ravel(), np.full(len(texts), texts.shape[1] - start)
    return Continuation(ids, np.zeros_like(ids), lengths, inference=True, start=start, pasts=pasts)


def past_of(run: Run) -> Past | None:
    """This layer's cache, if the model is writing."""
    return run.batch.pasts[run.depth] if isinstance(run.batch, Continuation) else None
