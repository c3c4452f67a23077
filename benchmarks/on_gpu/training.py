"""The stage in which a BERT must learn: pretraining from random weights, and then fine-tuning."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import minibert
from minibert.backends import backend_named
from on_gpu.stages import Row

NATS, POINTS = 1.5, 0.1  # by which it must beat its baselines. The CPU does so with room to spare.


def learning(rehearse: bool) -> Iterator[Row]:
    precision = "mixed" if "mixed" in backend_named("cuda").kernels else "float32"
    with tempfile.TemporaryDirectory() as scratch, minibert.use("cuda", precision=precision):
        yield from (_toy if rehearse else _demo)(Path(scratch))


def _demo(folder: Path) -> Iterator[Row]:
    """`minibert demo`, whose text is Python's own documentation."""
    scores = minibert.run_demo(folder / "demo")
    loss, unigram = scores["mlm_loss"], scores["unigram_loss"]
    detail = f"held-out loss {loss:.2f}, which must be {NATS} below the unigram's {unigram:.2f}"
    yield Row("Pretraining", loss < unigram - NATS, detail)
    ours, twin = scores["accuracy_pretrained"], scores["accuracy_scratch"]
    detail = f"accuracy {ours:.3f}, which must be {POINTS} above an unpretrained twin's {twin:.3f}"
    yield Row("Fine-tuning", ours > twin + POINTS, detail)


def _toy(folder: Path) -> Iterator[Row]:
    """Each text repeats one letter, so its other tokens tell what a mask hides."""
    corpus, letters = folder / "corpus.txt", "abcd"
    corpus.write_text("\n\n".join(" ".join(x * 6) for x in letters * 20), encoding="utf-8")
    size = minibert.Config(hidden_size=32, layers=1, heads=2, feed_forward_size=32, positions=8)
    settings = minibert.Settings(steps=60, batch_size=8, lr=1e-2, max_length=8)
    run = minibert.pretrain(corpus, size=size, next_sentence=False, settings=settings)
    loss, unigram = run.metrics["mlm_loss"], run.metrics["unigram_loss"]
    yield Row(
        "Pretraining", loss < unigram / 2, f"loss {loss:.2f}, and the unigram's {unigram:.2f}"
    )
    examples = [minibert.Example(" ".join(x * 6), label=str(x < "c")) for x in letters]
    settings = minibert.Settings(steps=15, batch_size=4, lr=1e-2)
    tuned = minibert.finetune(
        "classify", examples, dev=examples, model=run.model, settings=settings
    )
    accuracy = tuned.metrics["accuracy"]
    yield Row("Fine-tuning", accuracy == 1, f"accuracy {accuracy:.2f}")
