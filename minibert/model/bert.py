"""BERT, from the top (section 3 and figure 1). Heads and losses go on its output."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from minibert.arrays import Array, Backward
from minibert.model.batch import Batch
from minibert.model.config import Config
from minibert.model.embeddings import EmbeddingWeights, embeddings
from minibert.model.encoder import LayerWeights, Run, encoder

# The hidden states, and a backward that takes {a state's index: its gradient}. Most losses read
# only the last state, but some read several, as when a small model learns to imitate a large one.
States: TypeAlias = tuple[list[Array], Callable[[Mapping[int, Array]], None]]


class BertWeights(NamedTuple):
    embeddings: EmbeddingWeights
    layers: Sequence[LayerWeights]  # L of them


def bert(batch: Batch, weights: BertWeights, config: Config) -> States:
    """Figure 1: embed the tokens, then pass them through L layers."""
    x, embeddings_backward = embeddings(batch, weights.embeddings, config)  # (N, H)
    states, encoder_backward = encoder(x, weights.layers, Run(batch, config))  # L + 1 of (N, H)

    def backward(dstates: Mapping[int, Array]) -> None:
        embeddings_backward(encoder_backward(dstates))

    return states, backward


def last_state(output: States) -> tuple[Array, Backward[None]]:
    """What a head reads, (N, H): the paper's C at each [CLS], and T_i at every other token."""
    states, states_backward = output
    return states[-1], lambda dy: states_backward({-1: dy})
