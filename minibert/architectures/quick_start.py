"""`--quick-start`: three departures from the paper's first weights.

With them, attention finds its neighbours in minutes. Sinusoids make nearby positions alike from the
start. Keys that start equal to the queries make a token attend to what is like it, and larger
linear weights make that count.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from minibert.architectures.tensors import POSITIONS

if TYPE_CHECKING:
    from minibert.architectures.model import Model


def start_quickly(model: Model, larger: Iterable[str] | None = None) -> None:
    """`larger` names the matrices to scale up: by default, all but the embeddings."""
    if POSITIONS in model.parameters:
        with model.parameters[POSITIONS].edit() as table:
            positions, width = table.shape
            angles = np.arange(positions)[:, None] / 100 ** (np.arange(width) // 2 * 2 / width)
            table[...] = 0.1 * np.where(np.arange(width) % 2, np.cos(angles), np.sin(angles))
    h = model.config.hidden_size
    if larger is None:
        matrices = (name for name, p in model.parameters.items() if len(p.shape) == 2)
        larger = (name for name in matrices if not name.endswith("_embeddings.weight"))
    for name in larger:
        with model.parameters[name].edit() as weight:
            weight *= 0.65 / math.sqrt(h) / 0.02
    for name, parameter in model.parameters.items():
        with parameter.edit() as weight:
            if name.endswith("attention.qkv.weight"):
                weight[h : 2 * h] = weight[:h]
            elif name.endswith("attention.self.key.weight"):
                weight[...] = model.parameters[name.replace(".key.", ".query.")].value
