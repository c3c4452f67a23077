"""The training flags."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from minibert.checked import make_numbers_plain
from minibert.messages import MinibertError

_COUNT = (int, lambda x: x >= 1, "a whole number of at least 1")
_POSITIVE = (float, lambda x: 0 < x < math.inf, "a positive number")
_RULES = {
    "epochs": _POSITIVE,
    "steps": _COUNT,
    "tokens": (float, lambda x: 1 <= x < math.inf, "at least 1"),
    "minutes": _POSITIVE,
    "batch_size": _COUNT,
    "accumulate": _COUNT,
    "tensor_parallel": _COUNT,
    "lr": _POSITIVE,
    "warmup": (float, lambda x: 0 <= x <= 1, "a fraction from 0 to 1"),
    "weight_decay": (float, lambda x: 0 <= x < math.inf, "zero or more"),
    "beta2": (float, lambda x: 0 <= x < 1, "at least 0 and less than 1"),
    "layer_decay": (float, lambda x: 0 < x <= 1, "above 0 and at most 1"),
    "dropout": (float, lambda x: 0 <= x < 1, "at least 0 and less than 1"),
    "max_length": (int, lambda x: x >= 5, "a whole number of at least 5"),
    "seed": (int, lambda x: 0 <= x < 2**32, "a whole number from 0 to 2**32 - 1"),
    "save_every": _COUNT,
    "eval_every": _COUNT,
    "optimizer": (str, lambda x: x in ("adamw", "muon"), "adamw or muon"),
}
_LENGTHS = ("epochs", "steps", "tokens", "minutes")  # the ways to say how long a run is


# A default is the value that it seems to be, but a recipe can tell it from one that was given.
class DefaultInt(int): ...


class DefaultFloat(float): ...


class DefaultStr(str): ...


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How to train. What is left as None is chosen to suit the model and the task."""

    epochs: float | None = None  # 3, unless one of the next three is given
    steps: int | None = None
    tokens: int | None = None  # how many the model reads, with [CLS] and [SEP]
    minutes: float | None = None  # of training; some trial steps turn it into a number of steps
    batch_size: int = DefaultInt(32)  # examples in a step, however `accumulate` divides them
    accumulate: int = 1
    optimizer: str = DefaultStr("adamw")  # or "muon"
    lr: float | None = None  # the peak learning rate
    warmup: float = DefaultFloat(0.1)  # the fraction of the steps over which the rate rises
    weight_decay: float = DefaultFloat(0.01)
    beta2: float = DefaultFloat(0.999)  # Adam's; RoBERTa found 0.98 steadier
    layer_decay: float = 1.0  # each layer's rate, as a fraction of that of the layer above
    gradual_unfreezing: bool = False  # train the head first, then add a layer at a time
    dropout: float | None = None
    max_length: int | None = None
    seed: int = 0
    save_every: int | None = None  # steps between checkpoints
    resume: bool = False
    eval_every: int | None = None  # steps between looks at the held-out data
    keep_best: bool = False  # end with the weights that scored best there, instead of the last
    tensor_parallel: int = 1  # under MPI: over how many ranks each layer's matrices are split

    def __post_init__(self) -> None:
        make_numbers_plain(self)
        for name, (kind, allowed, wanted) in _RULES.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int | kind) and allowed(value)):
                raise MinibertError(f"--{name.replace('_', '-')} must be {wanted}, not {value!r}.")
        if len(given := [f"--{name}" for name in _LENGTHS if getattr(self, name)]) > 1:
            raise MinibertError(f"Give {given[0]} or {given[1]}, not both.")


def has_length(settings: Settings) -> bool:
    return any(getattr(settings, name) for name in _LENGTHS)


def was_given(value: object) -> bool:
    return not isinstance(value, DefaultInt | DefaultFloat | DefaultStr | None)


def filled_in(settings: Settings, values: Mapping[str, Any]) -> Settings:
    """The settings, with these values wherever none was given."""
    wanted = {name: x for name, x in values.items() if not was_given(getattr(settings, name))}
    return replace(settings, **wanted)


def sequence_length(settings: Settings, positions: int, default: int) -> int:
    if settings.max_length and settings.max_length > positions:
        raise MinibertError(f"--max-length can be at most {positions}, the model's limit.")
    return settings.max_length or min(default, positions)


def usual_rate(hidden_size: int) -> float:
    """The peak learning rate for fine-tuning. A small model needs ten times the paper's."""
    rates = {128: 3e-4, 256: 1e-4, 512: 5e-5, 768: 3e-5}
    return next((rate for size, rate in rates.items() if hidden_size <= size), 2e-5)
