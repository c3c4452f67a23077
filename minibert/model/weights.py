"""The names, shapes and first values of the weights. The names are those of checkpoint files."""

import numpy as np

from minibert.arrays import Array, Shape
from minibert.model.config import Config

TOKENS = "embeddings.word_embeddings.weight"
POSITIONS = "embeddings.position_embeddings.weight"
SEGMENTS = "embeddings.token_type_embeddings.weight"
QKV = ("attention.self.query", "attention.self.key", "attention.self.value")


def dense_shapes(name: str, inputs: int, outputs: int) -> dict[str, Shape]:
    """The shapes of the linear layer that `model.dense(name)` will find."""
    return {f"{name}.weight": (outputs, inputs), f"{name}.bias": (outputs,)}


def norm_shapes(name: str, size: int) -> dict[str, Shape]:
    return {f"{name}.weight": (size,), f"{name}.bias": (size,)}


def encoder_shapes(config: Config) -> dict[str, Shape]:
    """Everything below the heads."""
    h, f = config.hidden_size, config.feed_forward_size
    shapes: dict[str, Shape] = {TOKENS: (config.vocab_size, h), POSITIONS: (config.positions, h)}
    if config.segments:
        shapes[SEGMENTS] = (config.segments, h)
    shapes |= norm_shapes("embeddings.LayerNorm", h)
    for depth in range(config.layers):
        layer = f"encoder.layer.{depth}"
        shapes |= {f"{layer}.{name}.weight": (h, h) for name in QKV}
        shapes |= {f"{layer}.{name}.bias": (h,) for name in QKV}
        shapes |= dense_shapes(f"{layer}.attention.output.dense", h, h)
        shapes |= norm_shapes(f"{layer}.attention.output.LayerNorm", h)
        shapes |= dense_shapes(f"{layer}.intermediate.dense", h, f)
        shapes |= dense_shapes(f"{layer}.output.dense", f, h)
        shapes |= norm_shapes(f"{layer}.output.LayerNorm", h)
    return shapes


def first_value(name: str, shape: Shape, rng: np.random.Generator) -> Array:
    """Layer norms start as the identity, other vectors at zero, and matrices as small noise."""
    if name.endswith("LayerNorm.weight"):
        return np.ones(shape)
    if len(shape) == 1:
        return np.zeros(shape)
    return 0.02 * rng.standard_normal(shape, np.float32)
