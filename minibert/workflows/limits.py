"""How many tokens of a text a model is given."""

from minibert.architectures.model import Model
from minibert.training.settings import Settings, sequence_length


def length_limit(model: Model, max_length: int | None, default: int) -> int:
    """The user's choice, else the length that the model was trained at."""
    usual = model.purpose.max_length or default
    return sequence_length(Settings(max_length=max_length), model.config.positions, usual)
