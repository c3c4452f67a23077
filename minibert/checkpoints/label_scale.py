"""A regression on large numbers learns them divided by a scale, and is stored without that.

So any library that opens the file gets the labels' own units. The scale is a power of two, by
which a float is multiplied and divided without rounding.
"""

from minibert.architectures.architecture import Architecture, head_shapes
from minibert.architectures.model import Model, Purpose
from minibert.architectures.tensors import task_shapes
from minibert.model.config import Config

LABEL_SCALE = "label_scale"  # the option that holds it


def scale_of(purpose: Purpose) -> float:
    return float(purpose.options.get(LABEL_SCALE, 1)) if purpose.task == "regress" else 1.0


def output_layer(architecture: Architecture, config: Config) -> list[str]:
    """The tensors of a sentence's head whose shape depends on the number of outputs."""
    one, two = (
        head_shapes(architecture, config, task_shapes(config, "classify", n)) for n in (1, 2)
    )
    return [name for name in one if one[name] != two[name]]


def scaled_tensors(model: Model) -> dict[str, float]:
    """What some tensors are multiplied by in the model's file."""
    if (scale := scale_of(model.purpose)) == 1:
        return {}
    return dict.fromkeys(output_layer(model.architecture, model.config), scale)


def unscale(model: Model) -> None:
    """For a model whose weights have just been read."""
    for name, scale in scaled_tensors(model).items():
        with model.parameters[name].edit() as value:
            value /= scale
