"""The sizes of a BERT (section 3, "Model Architecture")."""

from dataclasses import dataclass, replace
from typing import Any

from minibert.checked import check_config, look_up
from minibert.ops.feed_forward import ACTIVATIONS

# L and H. The small sizes are from Turc et al. (2019), and base and large are the paper's.
SIZES = {"tiny": (2, 128), "mini": (4, 256), "small": (4, 512), "medium": (8, 512)}
SIZES |= {"base": (12, 768), "large": (24, 1024)}


@dataclass(frozen=True, kw_only=True)
class Config:
    """The defaults are BERT-base's."""

    vocab_size: int = 30522  # V
    hidden_size: int = 768  # H
    layers: int = 12  # L
    heads: int = 12  # A
    feed_forward_size: int = 3072  # F
    positions: int = 512  # the longest sequence
    segments: int = 2  # sentence A and sentence B
    activation: str = "gelu"
    pooler_activation: str = "tanh"
    norm_eps: float = 1e-12
    dropout: float = 0.1
    attention_dropout: float = 0.1
    classifier_dropout: float = 0.1

    @classmethod
    def of_size(cls, size: str, **changes: Any) -> "Config":
        """One of the standard sizes, from "tiny" to "large": heads of 64, and F = 4H."""
        layers, h = look_up("size", size, SIZES)
        config = cls(layers=layers, hidden_size=h, heads=h // 64, feed_forward_size=4 * h)
        return replace(config, **changes)

    def with_dropout(self, rate: float) -> "Config":
        """The same model with one dropout rate at every site."""
        rates: dict[str, Any] = {name: rate for name in vars(self) if name.endswith("dropout")}
        return replace(self, **rates)

    def __post_init__(self) -> None:
        check_config(self, ACTIVATIONS)
