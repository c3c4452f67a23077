"""Ask a pretrained model what a [MASK] hides."""

from typing import Any

import numpy as np

from minibert.io.checkpoint import as_model
from minibert.io.files import PathLike
from minibert.messages import MinibertError
from minibert.model.batch import Batch
from minibert.model.bert import Model
from minibert.model.heads import TOKEN_BIAS, masked_lm_head
from minibert.ops import softmax
from minibert.tasks.batching import finite


def fill_mask(model: Model | PathLike, text: str, *, top_k: int = 5) -> list[list[dict[str, Any]]]:
    """For each [MASK] in the text, the likeliest tokens, as {"token", "probability"}."""
    if "[MASK]" not in text:
        problem = "has no [MASK]" if text.strip() else "is empty"
        raise MinibertError(f'The text {problem}; try "Paris is the [MASK] of France."')
    if top_k < 1:
        raise MinibertError(f"--top-k must be at least 1, not {top_k}.")
    model = as_model(model)
    if TOKEN_BIAS not in model.parameters:
        raise MinibertError("This model has no masked-LM head; use one that is only pretrained.")
    tokenizer = model.tokenizer
    batch = Batch.pack([tokenizer.encode(text)], inference=True)
    if len(batch.ids) > model.config.positions:
        raise MinibertError(
            f"The text is too long, at {len(batch.ids):,} tokens; shorten it to the model's limit "
            f"of {model.config.positions}."
        )
    hidden, _ = model.encode(batch)
    logits, _ = masked_lm_head(model, hidden, np.flatnonzero(batch.ids == tokenizer.mask_id))
    probabilities, _ = softmax(finite(logits))
    return [
        [
            {"token": tokenizer.vocabulary[index], "probability": float(row[index])}
            for index in np.argsort(-row[: len(tokenizer)], kind="stable")[:top_k]
        ]
        for row in probabilities
    ]
