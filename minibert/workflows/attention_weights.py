"""Record what every head attends to in one text."""

import numpy as np

from minibert.architectures.model import Model
from minibert.arrays import Array
from minibert.backends import finite
from minibert.checkpoints.folders import as_model
from minibert.data.files import PathLike
from minibert.messages import MinibertError
from minibert.model.batch import Batch


def attention_weights(
    model: Model | PathLike, text: str, pair: str | None = None
) -> tuple[list[str], Array]:
    """The T tokens, and the weights as (L, A, T, T): layer, head, query and key."""
    if not text.strip():
        raise MinibertError("The text is empty; give some text.")
    model = as_model(model)
    encoding = model.tokenizer.encode(text, pair)
    record: list[Array] = []
    model.hidden_states(Batch.pack([encoding], inference=True), record)
    if not record:
        raise MinibertError("This model has no attention to show.")
    return encoding.tokens, np.stack([finite(weights)[0] for weights in record])
