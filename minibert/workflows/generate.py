"""Let a model write: guess the next token, append it, and go round again."""

from collections import defaultdict

import numpy as np

from minibert.architectures.continuation import continuation
from minibert.architectures.language_modelling import LanguageModelling
from minibert.architectures.model import Model
from minibert.architectures.pretraining import batch_of_ids
from minibert.architectures.text_to_text import has_decoder, sentinels_of, write
from minibert.backends import finite
from minibert.checkpoints.folders import as_model
from minibert.data.files import PathLike
from minibert.messages import MinibertError, log, progress
from minibert.ops.past import Past
from minibert.relatives.gpt import GPT
from minibert.swapping import current_choice
from minibert.text.internals import layout_of
from minibert.workflows.limits import length_limit


def generate(model: Model | PathLike, text: str, *, tokens: int = 20) -> str:
    """The text, and up to `tokens` more: each the likeliest, until the model ends the text.

    A T5 answers the text instead, and only that answer is returned.
    """
    if not text.strip():
        raise MinibertError('The text is empty; give a start, such as "The ferry left at".')
    if not isinstance(tokens, int | np.integer) or tokens < 1:
        raise MinibertError(f"--tokens must be a whole number of at least 1, not {tokens!r}.")
    model = as_model(model)
    if has_decoder(model):
        return _answer(model, text, tokens)
    objective = model.architecture.pretraining
    if not (issubclass(objective, LanguageModelling) and objective.left_to_right):
        raise MinibertError(
            "Only a left-to-right Transformer or a decoder can generate; use gpt2 or t5, or a "
            "model that was pretrained with --architecture gpt or t5."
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
    # A user's variant, or replaced operation, may look at earlier tokens in ways of its own.
    may_cache = model.architecture is GPT and not current_choice().own
    pasts, cached = defaultdict[int, Past](Past), 0
    for _ in progress(range(tokens), desc="Generating", unit=" tokens"):
        seen = np.array([*opening, *ids[-room:]])
        batch = batch_of_ids([seen])
        if may_cache and len(ids) <= room:  # after that, every token's position changes each time
            batch, cached = continuation(seen[None], cached, pasts), len(seen)
        logits, _ = objective.guess(model, batch, rows=batch.lengths)  # the row after the last
        best = int(finite(logits)[0, : len(tokenizer)].argmax())
        if best == tokenizer.sep_id:
            break
        ids.append(best)
    return text + tokenizer.decode(ids)[len(prompt) :]  # WordPiece would lose the prompt's case


def _answer(model: Model, text: str, tokens: int) -> str:
    """Each [MASK] in the text becomes the next sentinel: a span for the model to fill in."""
    tokenizer, (opening, _, closing) = model.tokenizer, layout_of(model.tokenizer)
    sentinels, ids = sentinels_of(tokenizer), list[int]()
    for number, part in enumerate(text.split("[MASK]")):
        ids += [sentinels[(number - 1) % len(sentinels)]] if number else []
        ids += [piece.id for piece in tokenizer.pieces(part)]
    room = model.config.positions - len(opening + closing)
    if not 1 <= len(ids) <= room:
        raise MinibertError(f"The text has {len(ids):,} tokens, and must have 1 to {room:,}.")
    (answer,) = write(model, [opening + ids + closing], tokens)
    if answer[-1] != tokenizer.sep_id:
        log.warning(f"The answer had not ended after {tokens:,} tokens; raise --tokens for more.")
    return tokenizer.decode(answer).strip()
