"""The input representation (section 3 and figure 2)."""

from typing import NamedTuple

from minibert.arrays import Array, Backward
from minibert.model.batch import Batch
from minibert.model.config import Config
from minibert.ops import Norm, dropout, embedding, layer_norm
from minibert.parameters import Parameter


class EmbeddingWeights(NamedTuple):
    tokens: Parameter  # (V, H)
    positions: Parameter  # (512, H)
    segments: Parameter | None  # (2, H); models trained without sentence pairs have none
    norm: Norm  # (gamma, beta, eps), as `layer_norm` takes them


def embeddings(
    batch: Batch, weights: EmbeddingWeights, config: Config
) -> tuple[Array, Backward[None]]:
    """A token's vector is the sum of three: for what it is, where it is, and in which sentence."""
    lookups = [embedding(batch.ids, weights.tokens), embedding(batch.positions, weights.positions)]
    if weights.segments is not None:
        lookups.append(embedding(batch.segments, weights.segments))
    vectors, lookup_backwards = zip(*lookups)
    total = sum(vectors[1:], start=vectors[0])  # (N, H): token + position + segment
    normed, norm_backward = layer_norm(total, *weights.norm)
    y, dropout_backward = dropout(normed, batch.token_noise("embeddings", config.dropout))

    def backward(dy: Array) -> None:
        dtotal = norm_backward(dropout_backward(dy))
        for lookup_backward in lookup_backwards:
            lookup_backward(dtotal)

    return y, backward
