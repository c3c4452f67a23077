"""What the relatives' experiments share: a short pretraining run, and a column for each measure."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from lab import SEEDS
from store import measure

import minibert
from minibert.architectures.architecture import config_for
from minibert.architectures.model import model_class
from minibert.architectures.pretraining import Options
from minibert.data.corpus import Corpus
from minibert.text.tokenizer import SPECIAL_TOKENS
from minibert.training import loop
from minibert.training.run_folder import RunFolder
from minibert.workflows.new_model import new_model

TOY = minibert.Config(hidden_size=64, layers=2, heads=2, feed_forward_size=128, positions=16)


def pretrained(
    name: str,
    size: minibert.Config,
    corpus: Corpus,
    tokenizer: minibert.Tokenizer,
    options: Options,
    settings: minibert.Settings,
) -> minibert.Model:
    """On the whole corpus, without dropout. With no length in the settings, it stays untrained."""
    architecture = minibert.Architecture.named(name)
    config = config_for(architecture, replace(size, vocab_size=len(tokenizer))).with_dropout(0)
    model = new_model(config, tokenizer, False, settings.seed, None, model_class(architecture))
    if settings.steps or settings.tokens:
        objective = architecture.pretraining(corpus, np.arange(len(corpus)), tokenizer, options)
        loop.train(model, objective, settings, RunFolder(None, settings))
    return model


def toy_language(sentences: Sequence[str]) -> tuple[Corpus, minibert.Tokenizer]:
    """Each sentence is a document, and each word a token."""
    words = sorted({word for sentence in sentences for word in sentence.split()})
    tokenizer = minibert.Tokenizer([*SPECIAL_TOKENS, *words])
    return Corpus(enumerate(sentences), tokenizer, TOY.positions - 2), tokenizer


def columns_of(
    function: Callable[..., dict[str, Any]], sides: Mapping[str, Any], seeds: Sequence[int] = SEEDS
) -> dict[str, dict[str, list[float]]]:
    """`function(side, seed)` gives each measure by name."""
    results = iter(measure(function, [(side, seed) for side in sides.values() for seed in seeds]))
    runs = {name: [next(results) for _ in seeds] for name in sides}
    measures = [key for key in next(iter(runs.values()))[0] if key != "seconds"]
    return {
        key: {name: [run[key] for run in some] for name, some in runs.items()} for key in measures
    }
