"""The model that ships with the package. Like all the quick tests, these have no network."""

import json

import numpy as np
import pytest

import minibert
from minibert.architectures.likelihood import log_likelihoods
from minibert.checkpoints.hub import POCKET
from minibert.workflows.finetune import tuning_rate
from minibert.workflows.grammar import TOKEN_COUNTS
from tests.helpers import SAMPLES


@pytest.fixture(scope="module")
def pocket():
    return minibert.load("pocket")


def test_it_is_small_and_fine_tunes_at_its_recipes_rate(pocket):
    assert sum(path.stat().st_size for path in POCKET.iterdir()) < 5_000_000
    assert pocket.parameters.flat.value.dtype == np.float32
    assert tuning_rate(pocket) == 1e-3


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("She has lived in the [MASK] States since the war.", "united"),
        ("She has lived in the United [MASK] since the war.", "states"),
        ("It is one [MASK] the oldest churches in the city.", "of"),
    ],
)
def test_it_fills_a_mask_from_either_side(pocket, text, word):
    assert minibert.fill_mask(pocket, text)[0][0]["token"] == word


def test_it_beats_its_token_counts_by_far_on_text_that_it_never_read(pocket):
    text = (SAMPLES / "pretrain-train.txt").read_text(encoding="utf-8")
    ids = pocket.tokenizer.encode(text, max_length=128).ids[1:-1]
    counts = np.array(json.loads((POCKET / TOKEN_COUNTS).read_bytes())) + 1
    assert len(counts) == len(pocket.tokenizer)
    gain = log_likelihoods(pocket, [ids])[0] - np.log(counts / counts.sum())[ids].sum()
    assert gain / len(ids) > 2
