"""An architecture is one value. Loading, saving, training and the checks find it by its name."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from minibert.architectures import heads, tensors
from minibert.architectures.bert_files import BERT_FILES, DISTILBERT_FILES
from minibert.architectures.file_format import FileFormat, own_format
from minibert.architectures.masked_lm import MaskedLM
from minibert.architectures.pretraining import Pretraining
from minibert.architectures.quick_start import start_quickly
from minibert.arrays import Array, Backward, Shape
from minibert.messages import MinibertError, listed, log, quoted
from minibert.model.batch import Batch
from minibert.model.bert import States, bert
from minibert.model.config import Config

if TYPE_CHECKING:
    from minibert.architectures.model import Model

Shapes: TypeAlias = dict[str, Shape]
Head: TypeAlias = Callable[["Model", Array, Batch], tuple[Array, Backward]]

ARCHITECTURES: dict[str, Architecture] = {}  # by name, in small letters
_built_in: dict[str, Architecture] = {}
_SIZES = ("vocab_size", "hidden_size", "layers", "heads", "feed_forward_size")


@dataclass(frozen=True, eq=False, repr=False)
class Architecture:
    """A kind of model. Whatever you leave out is BERT's; `docs/extending.md` explains each part."""

    name: str
    _: KW_ONLY
    # Below the heads. `forward(batch, weights(model), config)` gives the hidden states.
    forward: Callable[[Batch, Any, Any], States] = bert
    shapes: Callable[[Any], Shapes] = tensors.bert_shapes
    weights: Callable[[Model], Any] = tensors.bert_weights
    final_norm: bool = False  # one more layer norm, on the last state, as a pre-norm model needs
    # A new model. `fit` adapts a config that has a BERT's sizes.
    config: type[Config] = Config
    fit: Callable[[Any], Config] = lambda config: config
    first_value: Callable[[str, Shape, np.random.Generator], Array] = tensors.first_value
    quick_start: Callable[[Model], None] | None = start_quickly
    # The heads. `head_shapes` turns the shapes of one of BERT's into this architecture's.
    sentence_head: Head = heads.sentence_head  # for classify, regress and choose
    token_head: Head = heads.token_head  # for tag
    span_head: Head = heads.span_head  # for qa
    head_shapes: Callable[[Any, Shapes], Shapes] = lambda config, berts: berts
    kept_head: str = "pooler."  # the start of the names of what a new task's head takes over
    # Training, and files.
    pretraining: type[Pretraining] = MaskedLM
    rate_factor: float = 1  # on the default learning rates
    files: tuple[FileFormat, ...] = ()  # transformers' names for it; without any, ours are used

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not re.fullmatch(r"\w[\w-]*", self.name):
            raise MinibertError(
                f"{quoted(self.name)} cannot name an architecture; use letters, digits, - and _."
            )
        if not (isinstance(self.config, type) and issubclass(self.config, Config)):
            raise MinibertError(f"The config of {self.name} must be a subclass of minibert.Config.")
        for name, value in vars(self.config).items():
            is_setting = not (name.startswith("_") or hasattr(value, "__get__"))
            if is_setting and name not in vars(self.config).get("__dataclass_fields__", ()):
                raise MinibertError(
                    f"{self.config.__name__}.{name} would not be saved; give it a type annotation, "
                    "and its class @dataclass(frozen=True, kw_only=True)."
                )

    def register(self) -> Architecture:
        """Make it known by its name, in the place of an earlier one of yours. Returns it."""
        key = self.name.lower()
        if _built_in.get(key, self) is not self:
            raise MinibertError(f"The architecture {key!r} is built in; give yours another name.")
        others = (other for name, other in ARCHITECTURES.items() if name != key)
        taken = {file.model_type: other.name for other in others for file in formats_of(other)}
        for file in self.files:
            if file.model_type in taken:
                raise MinibertError(
                    f"{self.name} would be saved as {taken[file.model_type]} is, and reload as "
                    "that; make it with `variant`, or pass files=()."
                )
        ARCHITECTURES[key] = self
        return self

    @staticmethod
    def named(name: str) -> Architecture:
        """A registered architecture, such as "bert" or "gpt". Letter case does not count."""
        if (key := str(name).lower()) not in ARCHITECTURES:
            raise MinibertError(
                f"There is no architecture {name!r}; choose one of {listed(ARCHITECTURES)}, or "
                "register() your own first."
            )
        return ARCHITECTURES[key]

    def variant(self, name: str, **changes: Any) -> Architecture:
        """This architecture with some parts changed, under a new name and in files of its own."""
        other = replace(self, name=name, **{"files": (), **changes})
        if not issubclass(other.config, self.config):
            raise MinibertError(
                f"A variant of {self.name} needs that architecture's settings too; let "
                f"{other.config.__name__} extend Architecture.named({self.name!r}).config."
            )
        return other

    def __repr__(self) -> str:
        return f"Architecture({self.name!r})"


def close_the_built_in() -> None:
    """From here on, the names that are registered cannot be taken by another."""
    _built_in.update(ARCHITECTURES)


def is_built_in(architecture: Architecture) -> bool:
    return _built_in.get(architecture.name.lower()) is architecture


def as_architecture(architecture: Architecture | str) -> Architecture:
    if isinstance(architecture, Architecture):
        return architecture
    return Architecture.named(architecture)


def formats_of(architecture: Architecture) -> tuple[FileFormat, ...]:
    return architecture.files or (own_format(architecture.name, architecture.config),)


def config_for(architecture: Architecture, sizes: Config, like: Config | None = None) -> Config:
    """The architecture's config at the size of a BERT's. One of its own class stays as it is.

    The settings that are its own come from `like`, or else from their defaults. So do those of
    BERT's, apart from the sizes, that `sizes` leaves at BERT's default and it does not.
    """
    kind, berts = architecture.config, {field.name: field.default for field in fields(Config)}
    if kind is not Config and isinstance(sizes, kind):
        return sizes
    if unused := [name for name in vars(sizes) if name not in berts]:
        log.warning(f"{architecture.name} has no use for the config's {listed(unused)}.")
    values = {name: x for name, x in (vars(like) if like else {}).items() if name not in berts}
    for name, default in berts.items():
        if name in _SIZES or getattr(sizes, name) != default:
            values[name] = getattr(sizes, name)
    config = architecture.fit(kind(**values))
    if not isinstance(config, kind):
        raise MinibertError(f"The fit of {architecture.name} must return a {kind.__name__}.")
    return config


def body_shapes(architecture: Architecture, config: Config) -> Shapes:
    """Everything below the heads."""
    shapes = dict(architecture.shapes(config))
    if wrong := [name for name, shape in shapes.items() if not isinstance(shape, tuple)]:
        raise MinibertError(f"The shape of {wrong[0]} must be a tuple, such as (16,).")
    if architecture.final_norm and f"{tensors.FINAL_NORM}.weight" not in shapes:
        shapes |= tensors.norm_shapes(tensors.FINAL_NORM, config.hidden_size)
    return shapes


def head_shapes(architecture: Architecture, config: Config, berts: Mapping[str, Shape]) -> Shapes:
    """The architecture's form of one of BERT's heads."""
    return architecture.head_shapes(config, dict(berts))


def pretraining_shapes(architecture: Architecture, config: Config) -> Shapes:
    """The head with which it guesses tokens."""
    return head_shapes(architecture, config, architecture.pretraining.head_shapes(config))


BERT = Architecture("BERT", files=(BERT_FILES, DISTILBERT_FILES)).register()
