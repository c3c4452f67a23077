"""Fit a stored tokenizer to its model: its size, its length limit and its segments."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from minibert.architectures.architecture import Architecture
from minibert.architectures.file_format import FileFormat
from minibert.architectures.model import Purpose
from minibert.checkpoints.tokenizer_folder import StoredTokenizer
from minibert.messages import MinibertError, listed, log
from minibert.model.config import Config
from minibert.text.internals import second_segment

_SPARE_ROWS = 0.05  # of an embedding table: some are padded to a round size


def check_vocabulary(
    folder: Path, text: StoredTokenizer, config: Config, note: Mapping[str, Any]
) -> None:
    pieces, rows = len(text.tokenizer), config.vocab_size
    if beyond := [token for token, index in text.added.items() if index >= rows]:
        raise MinibertError(
            f"{folder} has added tokens ({listed(beyond, 3)}) that the model has no embeddings "
            "for; in transformers, call its resize_token_embeddings(len(tokenizer)), and save it."
        )
    if pieces < note.get("pieces", (1 - _SPARE_ROWS) * rows):
        log.warning(
            f"The vocabulary in {folder} has {pieces:,} pieces, and the model has embeddings for "
            f"{rows:,}. If its file is cut off, or is another model's, the answers will be wrong."
        )


def with_length_limit(
    purpose: Purpose, text: StoredTokenizer, architecture: Architecture, config: Config
) -> Purpose:
    """A tokenizer's limit is where it truncates, and nothing truncates a text being generated."""
    generates = purpose.task == "pretrain" and architecture.pretraining.left_to_right
    limit = text.max_length
    if limit and limit < (purpose.max_length or config.positions) and not generates:
        return replace(purpose, max_length=limit)
    return purpose


def ignores_segments(
    folder: Path, text: StoredTokenizer, names: FileFormat, config: Config, note: Mapping[str, Any]
) -> bool:
    """Would transformers give this model segment 0 throughout, where we tell A from B?"""
    # A model that we saved has learned from our segments, whatever its tokenizer.json says.
    second = 0 if not text.gives_segments else 1 if note else second_segment(text.tokenizer)
    if config.segments < 2 or (note and not names.reads_segments):
        return False
    if second is None or (second and not names.reads_segments):
        raise MinibertError(
            f"The tokenizer in {folder} gives token_type_ids that this model cannot take here; if "
            'it is for single texts, set model_input_names to ["input_ids", "attention_mask"] in '
            "tokenizer_config.json."
        )
    return second == 0 and names.reads_segments
