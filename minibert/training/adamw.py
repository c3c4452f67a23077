"""Adam (Kingma and Ba, 2015) with decoupled weight decay (Loshchilov and Hutter, 2019)."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from minibert.arrays import Array
from minibert.backends import swappable
from minibert.messages import MinibertError, listed
from minibert.parameters import Parameters


class Segment(NamedTuple):
    """A stretch of the flat buffers with its own settings."""

    start: int
    stop: int
    rate: float  # as a multiple of the step's learning rate; 0 freezes it
    decay: float


class Step(NamedTuple):
    number: int  # from 1
    lr: float
    gradient_scale: float  # clipping
    beta1: float
    beta2: float
    eps: float


@swappable
def gradient_norm(grads: Array, segments: Sequence[Segment]) -> float:
    """The length of the gradient of everything that is trained, as one long vector."""
    parts = (grads[start:stop] for start, stop, rate, _ in segments if rate)
    return math.sqrt(sum(float(np.square(part, dtype=np.float64).sum()) for part in parts))


@swappable
def adamw_update(
    values: Array, grads: Array, mean: Array, square: Array, segments: Sequence[Segment], step: Step
) -> None:
    """Change the weights and the two running averages in place, and use up the gradients."""
    for start, stop, rate, decay in segments:
        w, m, v = values[start:stop], mean[start:stop], square[start:stop]
        if rate:
            g = grads[start:stop] * step.gradient_scale
            m += (1 - step.beta1) * (g - m)
            v += (1 - step.beta2) * (g * g - v)
            # Both averages start at zero, and so are too small at first.
            m_hat = m / (1 - step.beta1**step.number)
            v_hat = v / (1 - step.beta2**step.number)
            w -= step.lr * rate * (m_hat / (np.sqrt(v_hat) + step.eps) + decay * w)
        grads[start:stop] = 0


class AdamW:
    """Clips the gradient, then updates. `rate_of(name)` scales a parameter's rate; 0 freezes it."""

    def __init__(
        self,
        parameters: Parameters,
        *,
        weight_decay: float = 0.01,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-6,
        max_norm: float = 1.0,
        rate_of: Callable[[str], float] = lambda name: 1.0,
    ) -> None:
        self._parameters, self._betas, self._eps, self._max_norm = parameters, betas, eps, max_norm
        self._steps = 0
        self._mean = np.zeros_like(parameters.flat.value)
        self._square = np.zeros_like(parameters.flat.value)
        self._segments = []
        for name, parameter in parameters.items():
            span = parameters.span(name)
            decay = weight_decay if len(parameter.shape) > 1 else 0.0  # not biases or layer norms
            self._segments.append(Segment(span.start, span.stop, rate_of(name), decay))

    def step(self, lr: float) -> float:
        """Update the weights and clear the gradients. Returns their norm before clipping."""
        flat = self._parameters.flat
        norm = gradient_norm(flat.grad, self._segments)
        if not math.isfinite(norm):
            broken = [n for n, p in self._parameters.items() if not np.isfinite(p.grad).all()]
            raise MinibertError(
                f"the gradient is not finite in {listed(broken[::-1], 3) or 'its norm'}"
            )
        self._steps += 1
        scale = min(1.0, self._max_norm / (norm + 1e-6))
        step = Step(self._steps, lr, scale, *self._betas, self._eps)
        with flat.edit() as values:
            adamw_update(values, flat.grad, self._mean, self._square, self._segments, step)
        return norm
