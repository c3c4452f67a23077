"""Check the gradients, learn a vocabulary, pretrain, fill masks, fine-tune and compare."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from minibert import plots
from minibert.architectures.masked_lm import MaskedLM
from minibert.architectures.model import Model
from minibert.architectures.pretraining import Options
from minibert.architectures.quick_start import start_quickly
from minibert.backends import use
from minibert.data.corpus import Corpus
from minibert.data.examples import Example
from minibert.data.files import PathLike, unused_name
from minibert.demo.prose import documents
from minibert.gradcheck.suite import check_all_gradients
from minibert.messages import MinibertError, log
from minibert.model.config import Config
from minibert.plots.results import draw_loss
from minibert.plots.style import BLUE, GREY, ORANGE, new_figure
from minibert.randomness import generator
from minibert.text.vocabulary import learn_vocabulary
from minibert.training.loop import train
from minibert.training.run_folder import RunFolder
from minibert.training.settings import Settings
from minibert.workflows.fill_mask import fill_mask
from minibert.workflows.finetune import finetune
from minibert.workflows.new_model import new_model

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PROMPTS = (
    "Return the [MASK] of items in the list.",
    "If the file does not [MASK], an exception is raised.",
    "This method can [MASK] overridden in a subclass.",
)


def run_demo(output: PathLike = "minibert-demo", *, steps: int = 3000) -> dict[str, float]:
    """Pretrain and fine-tune a very small BERT. If `output` exists, a numbered name is used."""
    settings = Settings(steps=steps, lr=3e-3, max_length=32)
    with RunFolder(unused_name(Path(output).expanduser().absolute()), settings) as folder:
        return _demo(folder, settings)


def _demo(folder: RunFolder, settings: Settings) -> dict[str, float]:
    assert folder.path is not None
    log.info("1. Check every hand-written gradient against finite differences.")
    with use("numpy"):
        reports = list(check_all_gradients(samples=2))
    if failed := [report.name for report in reports if not report]:
        raise MinibertError(f"The gradient of {failed[0]} is wrong; run `minibert gradcheck`.")
    log.info(
        f"   {len(reports)} checks pass; the worst is off by {max(r.error for r in reports):.0e}."
    )

    log.info("2. Learn a WordPiece vocabulary from the prose that ships with Python.")
    texts = documents()
    seen = [sentence for i, text in enumerate(texts) if i % 10 for sentence in text]
    unseen = [sentence for text in texts[::10] for sentence in text]
    tokenizer = learn_vocabulary(seen, 2000)
    log.info(f"   {len(seen):,} sentences to learn from; every tenth document is held out.")
    log.info(f"   'unhashable' is {' '.join(tokenizer.encode('unhashable').tokens[1:-1])}")

    log.info("3. Pretrain a 2-layer BERT to guess hidden tokens. To be quick, it departs from the")
    log.info("   paper: 25% masking, no next-sentence task, no dropout, positions that start as")
    log.info("   sinusoids, keys that start as the queries, larger weights and a higher rate.")
    config = Config(
        vocab_size=len(tokenizer),
        hidden_size=64,
        layers=2,
        heads=4,
        feed_forward_size=256,
        positions=32,
    ).with_dropout(0)
    pretrained, fresh = (new_model(config, tokenizer, False, seed=0) for _ in range(2))
    start_quickly(pretrained)
    start_quickly(fresh)
    with (
        _objective(seen, pretrained, 0.25) as training,
        _objective(unseen, pretrained, 0.15) as test,
    ):
        train(pretrained, training, settings, folder)
        scores = training.scores(pretrained, test)
    metrics = {name: scores[name] for name in ("unigram_loss", "mlm_loss")}
    log.info(
        f"   Held-out loss at 15% masking: {scores['mlm_loss']:.2f}, where guessing from token "
        f"counts alone gets {scores['unigram_loss']:.2f}."
    )

    log.info("4. Fill some masks.")
    for prompt in _PROMPTS:
        guesses = fill_mask(pretrained, prompt, top_k=3)[0]
        best = ", ".join(f"{guess['token']} {guess['probability']:.0%}" for guess in guesses)
        log.info(f"   {prompt}  {best}")

    log.info("5. Fine-tune it, and a fresh twin, to tell real sentences from shuffled ones.")
    examples, dev = _real_and_shuffled(seen, 3000), _real_and_shuffled(unseen, 3000)
    for name, model in ("pretrained", pretrained), ("scratch", fresh):
        with _quiet():
            tuned = finetune(
                "classify", examples, model=model, dev=dev, settings=Settings(steps=300, lr=1e-3)
            )
        metrics[f"accuracy_{name}"] = tuned.metrics["accuracy"]
        log.info(f"   Held-out accuracy, {name}: {tuned.metrics['accuracy']:.1%}")

    log.info("6. Keep the pretrained model, and a figure of all this in demo.png.")
    folder.save_model(pretrained)
    folder.finish(metrics, metrics["unigram_loss"])
    plots.save(_figure(folder.history, metrics), folder.path / "demo.png")
    return metrics


@contextmanager
def _objective(sentences: Sequence[str], model: Model, rate: float) -> Iterator[MaskedLM]:
    # Each sentence is its own document, and so its own example.
    with Corpus(enumerate(sentences), model.tokenizer, model.config.positions - 2) as corpus:
        yield MaskedLM(corpus, np.arange(len(corpus)), model.tokenizer, Options(rate))


@contextmanager
def _quiet() -> Iterator[None]:
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)


def _real_and_shuffled(sentences: Sequence[str], count: int) -> list[Example]:
    """Half of each. The first word and the full stop stay put, or they would give it away."""
    rng = generator(0, "shuffle")
    short = [words for s in sentences if 5 <= len(words := s.removesuffix(".").split()) <= 14]
    examples = []
    for index in rng.permutation(len(short))[: count // 2]:
        first, *rest = short[index]
        if (shuffled := rng.permutation(rest).tolist()) != rest:
            for label, words in ("real", rest), ("shuffled", shuffled):
                examples.append(Example(" ".join([first, *words]) + ".", label=label))
    return examples


def _figure(history: list[dict[str, float]], metrics: dict[str, float]) -> "Figure":
    with new_figure(9, 3.4) as figure:
        left, right = figure.subplots(1, 2, width_ratios=[3, 2])
        draw_loss(left, history, metrics["unigram_loss"])
        left.plot(
            len(history), metrics["mlm_loss"], "o", color=ORANGE, label="held out, at the end"
        )
        left.legend(loc="upper right")
        left.set(title="Pretraining: guess the hidden tokens", ylabel="masked-LM loss (nats)")
        accuracies = [metrics["accuracy_scratch"], metrics["accuracy_pretrained"]]
        bars = right.bar(["from scratch", "pretrained"], accuracies, 0.55, color=[ORANGE, BLUE])
        right.bar_label(bars, fmt="%.2f")
        right.axhline(0.5, color=GREY, linestyle="--", label="chance")
        right.legend(loc="upper left")
        right.set(title="Fine-tuning: real or shuffled?", ylabel="held-out accuracy", ylim=(0, 1))
    return figure
