"""Adam (Kingma and Ba, 2015) with decoupled weight decay (Loshchilov and Hutter, 2019)."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from minibert.arrays import Array
from minibert.parameters import Parameters, span_of
from minibert.swapping import swappable


class Segment(NamedTuple):
    """One parameter's slice of the flat arrays, with its own settings."""

    start: int
    stop: int
    rate: float  # its learning rate, as a multiple of the step's; 0 freezes it
    decay: float  # the weight decay


class Step(NamedTuple):
    number: int  # from 1
    lr: float
    gradient_scale: float  # every gradient is multiplied by it first: this is how it is clipped
    beta1: float
    beta2: float
    eps: float


@swappable
def gradient_norm(grads: Array, segments: Sequence[Segment]) -> Array:
    """The length of the gradient of everything that is trained, as one long vector."""
    parts = (grads[start:stop] for start, stop, rate, _ in segments if rate)
    return np.sqrt(sum(np.square(part, dtype=np.float64).sum() for part in parts))


@swappable
def adamw_update(
    values: Array, grads: Array, mean: Array, square: Array, segments: Sequence[Segment], step: Step
) -> None:
    """Change the weights and the two running averages in place, and set the gradients to zero."""
    for start, stop, rate, decay in segments:
        w, m, v = values[start:stop], mean[start:stop], square[start:stop]
        if rate:
            g = grads[start:stop] * step.gradient_scale
            m += (1 - step.beta1) * (g - m)  # a running average of the gradient
            v += (1 - step.beta2) * (g * g - v)  # and one of its square
            # Both averages start at zero, and so are too small at first.
            m_hat = m / (1 - step.beta1**step.number)
            v_hat = v / (1 - step.beta2**step.number)
            # The W: decay shrinks w directly. As a term of g, it would be divided by sqrt(v) too.
            w -= step.lr * rate * (m_hat / (np.sqrt(v_hat) + step.eps) + decay * w)
        grads[start:stop] = 0


class AdamW:
    """What Adam remembers between steps: two running averages for each weight, and a count."""

    def __init__(
        self,
        parameters: Parameters,
        *,
        weight_decay: float = 0.01,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-6,
        rate_of: Callable[[str], float] = lambda name: 1.0,
    ) -> None:
        self.flat, self.betas, self.eps, self.updates = parameters.flat, betas, eps, 0
        w = self.flat.value  # these zeros take no memory until written, as frozen ones never are
        self.mean, self.square = (np.zeros(w.shape, w.dtype, like=w) for _ in range(2))
        self.segments = []
        for name, parameter in parameters.items():
            decay = weight_decay if len(parameter.shape) > 1 else 0.0  # not biases or layer norms
            span = span_of(parameter)
            self.segments.append(Segment(span.start, span.stop, rate_of(name), decay))

    def gradient_norm(self) -> Any:
        return gradient_norm(self.flat.grad, self.segments)

    def update(self, lr: float, gradient_scale: float) -> None:
        self.updates += 1
        step = Step(self.updates, lr, gradient_scale, *self.betas, self.eps)
        with self.flat.edit() as values:
            self.apply(values, self.segments, step)

    def apply(self, values: Array, segments: Sequence[Segment], step: Step) -> None:
        adamw_update(values, self.flat.grad, self.mean, self.square, segments, step)
