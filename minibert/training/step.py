"""One step of training: forward, backward, clip, update."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol

from minibert.arrays import Array, LossBackward


class Optimizer(Protocol):
    """What a step needs of AdamW."""

    def gradient_norm(self) -> float: ...

    def update(self, lr: float, gradient_scale: float) -> None: ...


def train_step(
    loss_of: Callable[[Any], tuple[Array, LossBackward[None]]],
    parts: Iterable[Any],
    optimizer: Optimizer,
    lr: float,
) -> tuple[Any, float]:
    """Move every weight a little way downhill. Returns the loss, and the gradient's length.

    A part is a batch with its targets, and `loss_of(part)` is the forward pass on it, as in
    `end_to_end.py`. A step usually has one part. When that would not fit in memory, it has several
    smaller ones, whose gradients add up in `.grad`.
    """
    total: Any = 0
    for part in parts:
        loss, backward = loss_of(part)
        backward(1.0)  # the loss's gradient with respect to itself
        total += loss
        del backward  # free this part's activations before the next one makes its own
    norm = optimizer.gradient_norm()
    optimizer.update(lr, gradient_scale=clipping(norm, max_norm=1.0))  # and zero the gradients
    return total, norm


def clipping(norm: float, max_norm: float) -> float:
    """The factor that shortens a gradient to `max_norm` if it is longer, in the same direction."""
    return min(1.0, max_norm / (norm + 1e-6))
