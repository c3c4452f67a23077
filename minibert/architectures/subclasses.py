"""Keeps programs working that treat a kind of model as a subclass of Model.

Each architecture has a class of its name, so `type(model).create(...)` makes another of that kind.
And a user's subclass that computes something else becomes an architecture, so that its files
never reload as its parent's.
"""

import re
from typing import Any

from minibert.architectures.architecture import ARCHITECTURES, Architecture
from minibert.messages import MinibertError

_SUFFIX = "-subclass"
_COMPUTING = ("hidden_states", "encode", "dense", "norm")
# An override of one of these would never be called.
_NOT_HOOKS = {"_embed", "_layers", "_layer", "_body_shapes", "_head_shapes", "_first_value", "_fit"}
_classes: dict[Architecture, Any] = {}


def class_for(architecture: Architecture, model: Any) -> Any:
    if architecture is model.architecture:
        return model
    if architecture not in _classes:
        members = {"architecture": architecture, "__module__": __name__}
        _classes[architecture] = type(architecture.name, (model,), members)
    return _classes[architecture]


def adopt(kind: Any, model: Any) -> None:
    if unused := sorted(_NOT_HOOKS & vars(kind).keys()):
        raise MinibertError(
            f"Model does not call {kind.__name__}.{unused[0]}; define a minibert.Architecture "
            "instead, as docs/extending.md shows."
        )
    changed = any(getattr(kind, name) is not getattr(model, name) for name in _COMPUTING)
    if changed and not isinstance(vars(kind).get("architecture"), Architecture):
        parent = next(c.architecture for c in kind.__mro__[1:] if issubclass(c, model))
        own = parent.variant(re.sub(r"\W", "_", kind.__name__) + _SUFFIX).register()
        kind.architecture, _classes[own] = own, kind


def is_adopted(architecture: Architecture) -> bool:
    return architecture.name.endswith(_SUFFIX)


def __getattr__(name: str) -> Any:
    """Where `multiprocessing` looks for the class of a model that it is sent."""
    from minibert.architectures.model import model_class

    if name.lower() not in ARCHITECTURES:
        raise AttributeError(name)
    return model_class(ARCHITECTURES[name.lower()])
