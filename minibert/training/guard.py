"""What a real run puts between a step's backward pass and its update.

The ranks' gradients are summed, a loss or a gradient that is not finite is never applied, and in
float16 the loss is scaled up on the way back and the gradient scaled down again.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from minibert.arrays import Array, LossBackward
from minibert.backends import current_rounding, on_device, require_gradients, to_host
from minibert.messages import MinibertError, listed, log
from minibert.parameters import Parameters
from minibert.training import adamw
from minibert.training.step import clipping, train_step

FIRST_LOSS_SCALE, _LARGEST_LOSS_SCALE = 2.0**10, 2.0**16
_UPDATES_TO_DOUBLE = 2000
_LossOf = Callable[[Any], tuple[Array, LossBackward[None]]]


class NotFinite(MinibertError):
    """The loss or the gradient, as when training diverges."""


class Guard:
    """An optimiser around another. `add_up(grads, loss)` sums both over the ranks."""

    def __init__(
        self,
        parameters: Parameters,
        optimizer: adamw.AdamW,
        add_up: Callable[[Array, Any], Any] = lambda grads, loss: loss,
    ) -> None:
        require_gradients("training")
        self.parameters, self.optimizer, self._add_up = parameters, optimizer, add_up
        self._in_float16 = current_rounding() == "float16"
        self.loss_scale = FIRST_LOSS_SCALE if self._in_float16 else 1.0
        self._loss: Any = 0.0
        self._overflowed = False

    def train_step(self, loss_of: _LossOf, parts: Iterable[Any], lr: float) -> tuple[float, float]:
        """`train_step`, with this as its optimiser. The loss is that of all the ranks together."""

        def scaled_loss_of(part: Any) -> tuple[Array, LossBackward[None]]:
            loss, backward = loss_of(part)
            self._loss += loss
            return loss, lambda dloss: backward(dloss * self.loss_scale)

        self._loss = 0.0
        with np.errstate(all="ignore"):  # `gradient_norm` checks, and says where
            _, norm = train_step(scaled_loss_of, parts, self, lr)
        return self._loss, norm

    def gradient_norm(self) -> float:
        loss = self._add_up(self.parameters.flat.grad, self._loss)
        length = self.optimizer.gradient_norm()
        if not on_device(loss):  # as when a loop of the user's keeps its own
            loss = np.zeros_like(length) + loss
        # The step's one wait for a GPU, so the loss comes along.
        self._loss, norm = to_host(np.stack([loss, length])).tolist()
        norm /= self.loss_scale
        if not math.isfinite(self._loss):
            broken = self._not_finite("value")
            cause = f"like the weights in {listed(broken, 3)}" if broken else "by overflow"
            raise NotFinite(f"the loss is not finite, {cause}")
        self._overflowed = not math.isfinite(norm)
        if self._overflowed and self.loss_scale <= 1:
            broken = self._not_finite("grad")[::-1]  # the last is nearest to the cause
            raise NotFinite(f"the gradient is not finite in {listed(broken, 3) or 'sum'}")
        return norm

    def update(self, lr: float, gradient_scale: float) -> None:
        if self._overflowed:
            self.loss_scale /= 2
            log.info(f"Skipping a step that overflowed; the loss scale is now {self.loss_scale:g}.")
            self.parameters.flat.grad = 0
        else:
            self.optimizer.update(lr, gradient_scale / self.loss_scale)
            # Gradients shrink as training goes on. The count is saved, so a resume is exact.
            is_due = self.optimizer.updates % _UPDATES_TO_DOUBLE == 0
            is_scaled = self._in_float16 or self.loss_scale > 1
            if is_due and is_scaled and self.loss_scale < _LARGEST_LOSS_SCALE:
                self.loss_scale *= 2

    def _not_finite(self, kind: str) -> list[str]:
        named = self.parameters.items()
        return [name for name, p in named if not np.isfinite(to_host(getattr(p, kind))).all()]


class AdamW:
    """Clips the gradient, then updates. `rate_of(name)` scales a parameter's rate; 0 freezes it.

    This is for a loop of your own. Start each backward pass from `backward(optimizer.loss_scale)`.
    That is 1, except in float16, where it lifts small gradients into the type's range.
    """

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
        options: Any = {"weight_decay": weight_decay, "betas": betas, "eps": eps}
        self._guard = Guard(parameters, adamw.AdamW(parameters, rate_of=rate_of, **options))
        self._max_norm = max_norm

    def step(self, lr: float) -> float:
        """Update the weights and clear the gradients. Returns their norm before clipping."""
        norm = self._guard.gradient_norm()
        self._guard.update(lr, clipping(norm, self._max_norm))
        return norm

    @property
    def loss_scale(self) -> float:
        """What to start each backward pass from."""
        return self._guard.loss_scale

    @loss_scale.setter
    def loss_scale(self, scale: float) -> None:
        self._guard.loss_scale = scale
