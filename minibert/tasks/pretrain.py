"""Pretrain on text files: from scratch, or going on from a checkpoint."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from minibert.arrays import Array
from minibert.io.checkpoint import as_model
from minibert.io.corpus import Corpus
from minibert.io.datasets import find_data
from minibert.io.documents import sentences, text_files
from minibert.io.files import PathLike
from minibert.io.text_files import TextFile
from minibert.io.tokenizer_files import load_tokenizer
from minibert.messages import MinibertError, listed, log
from minibert.model import heads
from minibert.model.bert import Model, Purpose
from minibert.model.config import Config
from minibert.model.weights import POSITIONS, encoder_shapes
from minibert.randomness import generator
from minibert.tasks.finetune import Result
from minibert.tasks.masking import Masker
from minibert.tasks.pairs import Pairer
from minibert.tasks.pretraining import Pretraining, held_out_scores
from minibert.text.tokenizer import Tokenizer
from minibert.text.vocabulary import learn_vocabulary
from minibert.training import loop
from minibert.training.budget import require_room_for_weights
from minibert.training.run_folder import RunFolder
from minibert.training.schedule import usual_rate
from minibert.training.settings import Settings


def pretrain(
    corpus: PathLike | Sequence[PathLike],
    *,
    output: PathLike | None = None,
    size: str | Config | None = None,
    model: Model | PathLike | None = None,
    vocab: Tokenizer | PathLike | None = None,
    vocab_size: int | None = None,
    quick_start: bool = False,
    next_sentence: bool = True,
    whole_word: bool = False,
    mask_rate: float = 0.15,
    settings: Settings = Settings(),
) -> Result:
    """Train a new model of some `size` ("tiny" by default), or a copy of `model`.

    A new model takes the vocabulary `vocab`, or learns `vocab_size` pieces (8,000) from the corpus.
    `quick_start` gives it first weights that leave the unigram plateau sooner than the paper's.
    """
    if model is not None and (size or vocab or vocab_size or quick_start):
        raise MinibertError("--model brings its own size, vocabulary and weights; give it alone.")
    if vocab and vocab_size:
        raise MinibertError("Give --vocab or --vocab-size, not both.")
    if not 0 < mask_rate <= 1:
        raise MinibertError(f"--mask-rate must be a fraction above 0, not {mask_rate}.")
    folder = RunFolder(output, settings)
    files = corpus_files(corpus, folder.path)
    if model is None:
        config = size if isinstance(size, Config) else Config.of_size(size or "tiny")
        if vocab is None:
            vocab = learn_vocabulary((text for _, text in sentences(files)), vocab_size or 8000)
        tokenizer = vocab if isinstance(vocab, Tokenizer) else load_tokenizer(vocab)
        config, start = replace(config, vocab_size=len(tokenizer)), None
        rate = 1e-4 * min(768 / config.hidden_size, 6) ** 1.3  # the paper's for base, 1e-3 for tiny
    else:
        start = as_model(model, move=False)
        config, tokenizer, rate = (
            start.config,
            start.tokenizer,
            usual_rate(start.config.hidden_size),
        )
    if settings.dropout is not None:
        config = config.with_dropout(settings.dropout)
    max_length = settings.length_for(config.positions, 128)
    settings = replace(settings, lr=settings.lr or float(f"{rate:.0e}"), max_length=max_length)
    model = new_model(config, tokenizer, next_sentence, settings.seed, start)
    if quick_start:
        start_quickly(model)

    with Corpus(sentences(files), tokenizer, max_length - 2 - next_sentence) as text:
        kept, held = _hold_out(text.documents, next_sentence)
        log.info(text.summary)
        pairers = [Pairer(text, kept), Pairer(text, np.arange(len(text)))]
        if np.ptp(text.documents[held]):  # keep both halves of a held-out pair unseen, if we can
            pairers[1] = Pairer(text, held)
        training, held_out = (
            Pretraining(text, passages, tokenizer, masker, pairer if next_sentence else None)
            for passages, masker, pairer in [
                (kept, Masker(tokenizer, mask_rate, whole_word), pairers[0]),
                (held, Masker(tokenizer), pairers[1]),  # always at the paper's 15%
            ]
        )
        loop.train(model, training, settings, folder)
        folder.save_model(model)
        metrics = held_out_scores(model, held_out, training)
    if metrics["mlm_loss"] > metrics["unigram_loss"] - 0.3:
        log.info(
            "The loss is not far below the unigram baseline yet. A new BERT sits there until "
            "attention finds its neighbours: more --steps, or --quick-start, get it further."
        )
    folder.finish(metrics)
    return Result(model, metrics, folder.history)


def corpus_files(
    corpus: PathLike | Sequence[PathLike], output: Path | None = None
) -> list[TextFile]:
    names = [corpus] if isinstance(corpus, str | os.PathLike) else corpus
    return text_files((find_data(name, "pretrain", "train").path for name in names), output)


def new_model(
    config: Config, tokenizer: Tokenizer, next_sentence: bool, seed: int, start: Model | None = None
) -> Model:
    shapes = heads.masked_lm_shapes(config)
    if next_sentence and not config.segments:
        raise MinibertError("This model has no segments for pairs; add --no-next-sentence.")
    if next_sentence:
        shapes |= heads.next_sentence_shapes(config)
    elif start and "pooler.dense.bias" in start.parameters:
        shapes |= heads.pooler_shapes(config)  # unused here, but fine-tuning will want it
    require_room_for_weights(encoder_shapes(config) | shapes)
    if start and (new := [name for name in shapes if name not in start.parameters]):
        log.info(f"New, untrained weights: {listed(new)}.")
    weights = start.parameters if start else None
    dtype = weights.flat.value.dtype if weights else np.dtype(np.float32)
    model = Model.create(config, tokenizer, shapes, start_from=weights, seed=seed, dtype=dtype)
    model.purpose = Purpose("pretrain")
    return model


def start_quickly(model: Model) -> None:
    """Three departures from the paper, so that attention can find its neighbours in minutes.

    Sinusoids make nearby positions alike from the start. Keys that start equal to the queries make
    a token attend to what is like it, and larger linear weights make that count.
    """
    h = model.config.hidden_size
    angles = np.arange(model.config.positions)[:, None] / 100 ** (np.arange(h) // 2 * 2 / h)
    with model.parameters[POSITIONS].edit() as table:
        table[...] = 0.1 * np.where(np.arange(h) % 2, np.cos(angles), np.sin(angles))
    for name, parameter in model.parameters.items():
        if len(parameter.shape) == 2 and not name.startswith("embeddings."):
            with parameter.edit() as weight:
                weight *= 0.65 / math.sqrt(h) / 0.02
                if name.endswith("key.weight"):
                    weight[...] = model.parameters[name.replace("key", "query")].value


def _hold_out(documents: Array, next_sentence: bool) -> tuple[Array, Array]:
    """A twentieth of the documents; or, if there are few, the end of the longest."""
    sizes = np.bincount(documents)
    if len(sizes) >= 20:
        chosen = generator(0, "hold out").permutation(len(sizes))[: len(sizes) // 20]
        is_held = np.isin(documents, chosen)
    else:
        end, count = np.cumsum(sizes)[sizes.argmax()], min(len(documents) // 20, sizes.max() // 2)
        is_held = np.isin(np.arange(len(documents)), np.arange(end - max(count, 1), end))
    kept, held = np.flatnonzero(~is_held), np.flatnonzero(is_held)
    if next_sentence and len(np.unique(documents[kept])) < 2:
        raise MinibertError(
            "Next-sentence prediction draws its wrong sentences from other documents, and this "
            "corpus has only one document to train on; put blank lines between documents, or add "
            "--no-next-sentence."
        )
    if not len(kept):
        raise MinibertError("The corpus is too short to hold anything out; add more text.")
    return kept, held
