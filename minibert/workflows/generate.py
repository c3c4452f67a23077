"""Let a left-to-right model write: guess the next token, append it, and go round again."""

import numpy as np

from minibert.architectures.language_modelling import LanguageModelling
from minibert.architectures.model import Model
from minibert.backends import finite
from minibert.checkpoints.folders import as_model
from minibert.data.files import PathLike
from minibert.messages import MinibertError, log, progress
from minibert.model.batch import Batch
from minibert.text.internals import layout_of
from minibert.workflows.inference import length_limit


def generate(model: Model | PathLike, text: str, *, tokens: int = 20) -> str:
    """The text, and up to `tokens` more: each the likeliest, until the model ends the text."""
    if not text.strip():
        raise MinibertError('The text is empty; give a start, such as "The ferry left at".')
    if not isinstance(tokens, int | np.integer) or tokens < 1:
        raise MinibertError(f"--tokens must be a whole number of at least 1, not {tokens!r}.")
    model = as_model(model)
    objective = model.architecture.pretraining
    if not (issubclass(objective, LanguageModelling) and objective.left_to_right):
        raise MinibertError(
            "Only a left-to-right Transformer can generate; use gpt2, or a model from "
            "`pretrain --architecture gpt`."
        )
    tokenizer, purpose = model.tokenizer, model.purpose
    # GPT-2's own texts have no opening token, but `pretrain` gives every passage one.
    trained_here = purpose.task == "pretrain" and purpose.max_length
    opening = [tokenizer.cls_id] if trained_here else layout_of(tokenizer).opening
    room = length_limit(model, None, model.config.positions) - len(opening)
    ids = [piece.id for piece in tokenizer.pieces(text)]
    if not 1 <= len(ids) <= room:
        raise MinibertError(f"The text has {len(ids):,} tokens, and must have 1 to {room:,}.")
    if len(ids) + tokens - 1 > room:
        log.warning(f"This model reads {room:,} tokens at a time, so it will forget the start.")
    prompt = tokenizer.decode(ids)
    for _ in progress(range(tokens), desc="Generating", unit=" tokens"):
        seen = np.array([*opening, *ids[-room:]])
        batch = Batch(seen, np.zeros_like(seen), np.array([len(seen)]), inference=True)
        logits, _ = objective.guess(model, batch, rows=batch.lengths)  # the row after the last
        best = int(finite(logits)[0, : len(tokenizer)].argmax())
        if best == tokenizer.sep_id:
            break
        ids.append(best)
    return text + tokenizer.decode(ids)[len(prompt) :]  # WordPiece would lose the prompt's case
