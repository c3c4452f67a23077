"""Ask a pretrained model what a [MASK] hides."""

from typing import Any

import numpy as np

from minibert.architectures.model import Model
from minibert.architectures.tensors import TOKEN_BIAS
from minibert.backends import finite
from minibert.checkpoints.folders import as_model
from minibert.data.files import PathLike
from minibert.messages import MinibertError
from minibert.model.batch import Batch
from minibert.ops import softmax
from minibert.text.internals import readable


def fill_mask(model: Model | PathLike, text: str, *, top_k: int = 5) -> list[list[dict[str, Any]]]:
    """For each [MASK] in the text, the likeliest tokens, as {"token", "probability"}."""
    if "[MASK]" not in text and "<mask>" not in text:
        problem = "has no [MASK]" if text.strip() else "is empty"
        raise MinibertError(f'The text {problem}; try "Paris is the [MASK] of France."')
    if top_k < 1:
        raise MinibertError(f"--top-k must be at least 1, not {top_k}.")
    model = as_model(model)
    if not model.architecture.pretraining.masked:
        raise MinibertError(
            f"{model.architecture.name} was not trained on masks; use a model such as tiny."
        )
    require_masked_lm_head(model)
    tokenizer = model.tokenizer
    if tokenizer.mask_id not in tokenizer.encode(tokenizer.vocabulary[tokenizer.mask_id]).ids:
        raise MinibertError(
            "This model's tokenizer keeps no mask token whole; in its tokenizer_config.json, name "
            "the mask_token, and leave out split_special_tokens."
        )
    text = text.replace("[MASK]", tokenizer.vocabulary[tokenizer.mask_id])  # RoBERTa's is <mask>
    batch = Batch.pack([tokenizer.encode(text)], inference=True)
    if tokenizer.mask_id not in batch.ids:
        raise MinibertError("The text has no [MASK], and this model does not know <mask>.")
    if len(batch.ids) > model.config.positions:
        raise MinibertError(
            f"The text is too long, at {len(batch.ids):,} tokens; shorten it to the model's limit "
            f"of {model.config.positions}."
        )
    rows = np.flatnonzero(batch.ids == tokenizer.mask_id)
    logits, _ = model.architecture.pretraining.guess(model, batch, rows)
    probabilities, _ = softmax(finite(logits))
    return [
        [
            {"token": readable(tokenizer, index), "probability": float(row[index])}
            for index in np.argsort(-row[: len(tokenizer)], kind="stable")[:top_k]
        ]
        for row in probabilities
    ]


def require_masked_lm_head(model: Model) -> None:
    if TOKEN_BIAS not in model.parameters:
        raise MinibertError("This model has no masked-LM head; use one that is only pretrained.")
