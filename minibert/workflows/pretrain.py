"""Pretrain on text files: from scratch, or going on from a checkpoint."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from minibert.architectures.architecture import Architecture, as_architecture, config_for
from minibert.architectures.model import Model, Purpose, model_class
from minibert.architectures.pretraining import Options
from minibert.arrays import Array
from minibert.checkpoints.folders import as_model
from minibert.checkpoints.tokenizer_files import load_tokenizer
from minibert.data.columns import Columns
from minibert.data.corpus import Corpus
from minibert.data.datasets import find_data
from minibert.data.documents import sentences, text_files
from minibert.data.files import PathLike
from minibert.data.names import named_columns, with_encoding
from minibert.data.text_files import TextFile
from minibert.messages import MinibertError, log
from minibert.model.config import Config
from minibert.randomness import generator
from minibert.text.sentences import split_sentences
from minibert.text.tokenizer import Tokenizer
from minibert.text.vocabulary import learn_vocabulary
from minibert.training import loop
from minibert.training.ranks import together
from minibert.training.run_folder import RunFolder
from minibert.training.settings import Settings, sequence_length, usual_rate
from minibert.workflows.examples import read_data
from minibert.workflows.finetune import Result
from minibert.workflows.new_model import new_model


@together()
def pretrain(
    corpus: PathLike | Sequence[PathLike],
    *,
    output: PathLike | None = None,
    architecture: Architecture | str | None = None,
    size: str | Config | None = None,
    model: Model | PathLike | None = None,
    vocab: Tokenizer | PathLike | None = None,
    vocab_size: int | None = None,
    quick_start: bool = False,
    next_sentence: bool | None = None,
    whole_word: bool = False,
    mask_rate: float = 0.15,
    task: str | None = None,
    columns: Columns | None = None,
    encoding: str | None = None,
    settings: Settings = Settings(),
) -> Result:
    """Train a new model of some `size` ("tiny" by default), or a copy of `model`.

    A new model is a "bert", or another registered `architecture`, such as "gpt" or your own. It
    takes the vocabulary `vocab`, or learns `vocab_size` pieces (8,000) from the corpus.
    `quick_start` gives it first weights that leave the unigram plateau sooner than the paper's.
    With `task`, the corpus is that task's training data, of which only the text is used.
    """
    columns = with_encoding(columns, encoding)
    if model is not None and (architecture or size or vocab or vocab_size or quick_start):
        raise MinibertError("--model brings its own size, vocabulary and weights; give it alone.")
    if vocab and vocab_size:
        raise MinibertError("Give --vocab or --vocab-size, not both.")
    if not 0 < mask_rate <= 1:
        raise MinibertError(f"--mask-rate must be a fraction above 0, not {mask_rate}.")
    chosen = as_architecture(architecture or "bert")
    folder = RunFolder(output, settings)
    read = _reader(corpus, task, columns, None if output is None else Path(output).expanduser())
    start = None if model is None else as_model(model, move=False)
    kind = type(start) if start else model_class(chosen)
    architecture = kind.architecture
    objective = architecture.pretraining
    if not objective.masked and (next_sentence or whole_word or mask_rate != 0.15):
        raise MinibertError(
            f"{architecture.name} learns from neither masks nor pairs; leave out --mask-rate, "
            "--whole-word and --next-sentence."
        )
    if quick_start and not architecture.quick_start:
        raise MinibertError(
            f"--quick-start is for a Transformer's table of positions, and {architecture.name} has "
            "none; leave it out."
        )
    if next_sentence is None:
        next_sentence = objective.paired

    if start:
        config, tokenizer = start.config, start.tokenizer
        rate = usual_rate(config.hidden_size)
    else:
        config = size if isinstance(size, Config) else Config.of_size(size or "tiny")
        if vocab is None:
            vocab = learn_vocabulary((text for _, text in read()), vocab_size or 8000)
        tokenizer = vocab if isinstance(vocab, Tokenizer) else load_tokenizer(vocab)
        rate = 1e-4 * min(768 / config.hidden_size, 6) ** 1.3  # the paper's for base, 1e-3 for tiny
        config = config_for(architecture, replace(config, vocab_size=len(tokenizer)))
    if objective.masked and tokenizer.mask_id < 0:
        raise MinibertError("This vocabulary has no [MASK]; choose another, or --architecture gpt.")
    if settings.dropout is not None:
        config = config.with_dropout(settings.dropout)
    max_length = sequence_length(settings, config.positions, 128)
    rate = float(f"{rate * architecture.rate_factor:.0e}")
    settings = replace(settings, lr=settings.lr or rate, max_length=max_length)
    model = new_model(config, tokenizer, next_sentence, settings.seed, start, kind)
    if objective.left_to_right:  # so that `generate` stays among the positions that were trained
        known = (start.purpose.max_length or config.positions) if start else 0
        model.purpose = Purpose("pretrain", max_length=max(max_length, known))
    if quick_start and architecture.quick_start:
        architecture.quick_start(model)

    with Corpus(read(), tokenizer, max_length - 2 - next_sentence) as text:
        kept, held = _hold_out(text.documents, next_sentence and objective.pairs_mix_documents)
        log.info(text.summary)
        training = objective(text, kept, tokenizer, Options(mask_rate, whole_word, next_sentence))
        with folder:
            loop.train(model, training, settings, folder)
            folder.save_model(model)
            metrics = training.scores(model, training.held_out(held))
            folder.finish(metrics, metrics["unigram_loss"] if objective.loss_in_nats else None)
    if objective.masked and metrics["mlm_loss"] > metrics["unigram_loss"] - 0.3:
        log.info(
            "The loss is not far below the unigram baseline yet. A new BERT sits there until "
            "attention finds its neighbours, which takes more --steps"
            + (" or --quick-start." if architecture.quick_start else ".")
        )
    return Result(model, metrics, folder.history)


def _reader(
    corpus: PathLike | Sequence[PathLike],
    task: str | None,
    columns: Columns | None,
    output: Path | None,
) -> Callable[[], Iterator[tuple[int, str]]]:
    """A function that reads the sentences, each with its document's number."""
    if task is None:
        if named_columns(columns or {}):
            raise MinibertError("Columns belong to a task's data; add --task, such as classify.")
        return partial(sentences, corpus_files(corpus, output, columns))
    names = [corpus] if isinstance(corpus, str | os.PathLike) else corpus

    def read() -> Iterator[tuple[int, str]]:
        examples = (e for n in names for e in read_data(task, n, columns=columns, labelled=False))
        for document, example in enumerate(examples):
            for text in " ".join(example.words) or example.text, example.pair or "":
                yield from ((document, sentence) for sentence in split_sentences(text))

    return read


def corpus_files(
    corpus: PathLike | Sequence[PathLike],
    output: Path | None = None,
    columns: Columns | None = None,
) -> list[TextFile]:
    names = [corpus] if isinstance(corpus, str | os.PathLike) else corpus
    sources = [find_data(name, "pretrain", "train", columns) for name in names]
    return [file for s in sources for file in text_files([s.path], output, s.columns)]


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
