"""The training flags."""

import math
from dataclasses import dataclass

from minibert.checked import make_numbers_plain
from minibert.messages import MinibertError

_COUNT = (int, lambda x: x >= 1, "a whole number of at least 1")
_POSITIVE = (float, lambda x: 0 < x < math.inf, "a positive number")
_RULES = {
    "epochs": _POSITIVE,
    "steps": _COUNT,
    "batch_size": _COUNT,
    "accumulate": _COUNT,
    "lr": _POSITIVE,
    "warmup": (float, lambda x: 0 <= x <= 1, "a fraction from 0 to 1"),
    "weight_decay": (float, lambda x: 0 <= x < math.inf, "zero or more"),
    "beta2": (float, lambda x: 0 <= x < 1, "at least 0 and less than 1"),
    "layer_decay": (float, lambda x: 0 < x <= 1, "above 0 and at most 1"),
    "dropout": (float, lambda x: 0 <= x < 1, "at least 0 and less than 1"),
    "max_length": (int, lambda x: x >= 5, "a whole number of at least 5"),
    "seed": (int, lambda x: 0 <= x < 2**32, "a whole number from 0 to 2**32 - 1"),
    "save_every": _COUNT,
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How to train. What is left as None is chosen to suit the model and the task."""

    epochs: float | None = None  # 3, unless steps is given
    steps: int | None = None
    batch_size: int = 32  # examples in an optimiser step, however `accumulate` divides them
    accumulate: int = 1
    lr: float | None = None  # the peak learning rate
    warmup: float = 0.1  # the fraction of the steps over which the rate rises
    weight_decay: float = 0.01
    beta2: float = 0.999  # Adam's; RoBERTa found 0.98 steadier with large batches
    layer_decay: float = 1.0  # each layer's rate, as a fraction of that of the layer above
    gradual_unfreezing: bool = False  # train the head first, then add a layer at a time
    dropout: float | None = None
    max_length: int | None = None
    seed: int = 0
    save_every: int | None = None  # steps between checkpoints
    resume: bool = False

    def __post_init__(self) -> None:
        make_numbers_plain(self)
        for name, (kind, allowed, wanted) in _RULES.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int | kind) and allowed(value)):
                raise MinibertError(f"--{name.replace('_', '-')} must be {wanted}, not {value!r}.")
        if self.epochs and self.steps:
            raise MinibertError("Give --epochs or --steps, not both.")


def total_steps(settings: Settings, examples: int) -> int:
    per_epoch = math.ceil(examples / settings.batch_size)
    return settings.steps or math.ceil((settings.epochs or 3) * per_epoch)


def sequence_length(settings: Settings, positions: int, default: int) -> int:
    if settings.max_length and settings.max_length > positions:
        raise MinibertError(f"--max-length can be at most {positions}, the model's limit.")
    return settings.max_length or min(default, positions)


def usual_rate(hidden_size: int) -> float:
    """The peak learning rate for fine-tuning. A small model needs ten times the paper's."""
    rates = {128: 3e-4, 256: 1e-4, 512: 5e-5, 768: 3e-5}
    return next((rate for size, rate in rates.items() if hidden_size <= size), 2e-5)
