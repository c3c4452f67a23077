"""A test of grammar with no fine-tuning, as in BLiMP (Warstadt et al., 2020).

Of two sentences that differ in one point, a model should find the grammatical one the likelier.
"""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from minibert.architectures.likelihood import log_likelihoods
from minibert.architectures.model import Model
from minibert.arrays import Array
from minibert.checkpoints.hub import POCKET
from minibert.checkpoints.tokenizer_files import load_tokenizer
from minibert.data.columns import Columns
from minibert.data.datasets import find_data, parts_of_set
from minibert.data.examples import Example
from minibert.data.minimal_pairs import read_blimp, read_pairs
from minibert.messages import MinibertError, progress
from minibert.text.tokenizer import Tokenizer
from minibert.workflows.examples import Data, as_examples
from minibert.workflows.fill_mask import require_masked_lm_head

TOKEN_COUNTS = "token_counts.json"  # in pocket's folder: of its tokens, in the text that it read
_TIE = 1e-4  # nats; any closer, and rounding would decide
_ONLY_PAIRS = (
    "This model has not been fine-tuned, so it is scored on pairs of a good and a bad sentence; "
    "for labelled data, use `finetune` first."
)


def minimal_pairs(data: Data, columns: Columns) -> list[Example]:
    if not isinstance(data, str | os.PathLike):
        pairs = list(as_examples(data))
    elif parts := parts_of_set(data, "grammar"):
        pairs = [pair for part in parts for pair in read_blimp(part)]
    else:
        pairs = []
        try:
            pairs += read_pairs(find_data(data, "grammar", "dev").path, columns)
        except MinibertError as error:
            if pairs:  # so it is a file of pairs, with a mistake further down
                raise
            raise MinibertError(f"{error} {_ONLY_PAIRS}") from None
    if not pairs:
        raise MinibertError("There are no pairs of sentences to score.")
    if single := next((pair for pair in pairs if not pair.pair), None):
        raise MinibertError(f"{single.where} is not a pair, as in (good, bad). {_ONLY_PAIRS}")
    return pairs


def grammar_scores(model: Model, pairs: Sequence[Example], max_length: int) -> dict[str, Any]:
    """How often the model prefers the good sentence, and how often token counts alone do."""
    objective = model.architecture.pretraining
    if not (objective.masked or objective.left_to_right):
        raise MinibertError(
            f"{model.architecture.name} gives a sentence no likelihood; use a masked model, or a "
            "left-to-right one."
        )
    if objective.masked:
        require_masked_lm_head(model)
    sentences = _sentences(pairs, model.tokenizer)
    for index, ids in enumerate(sentences):
        if not 0 < len(ids) <= max_length - 2:  # a cut could remove the very difference
            raise MinibertError(
                f"{pairs[index // 2].where} has a sentence of {len(ids):,} tokens, and the model "
                f"takes 1 to {max_length - 2}; change it, or remove the pair."
            )
    each = progress(sentences, desc="Scoring", unit=" sentences")
    right = _preferences(log_likelihoods(model, each))
    by_counts = _preferences(_by_token_counts(pairs))
    paradigms = np.array([str(pair.label or "all") for pair in pairs])

    def scores(among: Array | slice) -> dict[str, Any]:
        accuracy, baseline = float(right[among].mean()), float(by_counts[among].mean())
        return {"accuracy": accuracy, "unigram_baseline": baseline}

    rows = {
        name: scores(paradigms == name) | {"count": int((paradigms == name).sum())}
        for name in dict.fromkeys(paradigms.tolist())
    }
    return scores(slice(None)) | {"per_paradigm": rows, "examples": len(pairs)}


def _sentences(pairs: Sequence[Example], tokenizer: Tokenizer) -> list[list[int]]:
    """Good, bad, good, bad, ..."""
    texts = (text.strip() for pair in pairs for text in (pair.text, pair.pair or ""))
    return [[piece.id for piece in tokenizer.pieces(text)] for text in texts]


def _by_token_counts(pairs: Sequence[Example]) -> Array:
    """A model that knows only how common each token is. It is the same beside every model."""
    counts = np.array(json.loads(Path(POCKET, TOKEN_COUNTS).read_text(encoding="utf-8"))) + 1
    log_frequencies = np.log(counts / counts.sum())
    return np.array([log_frequencies[x].sum() for x in _sentences(pairs, load_tokenizer(POCKET))])


def _preferences(likelihoods: Array) -> Array:
    """For each pair: 1 if the good sentence wins, 0 if the bad one does, and a half for a tie."""
    lead = likelihoods[0::2] - likelihoods[1::2]
    return np.where(abs(lead) < _TIE, 0.5, lead > 0)
