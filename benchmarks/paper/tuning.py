"""Fine-tuning as a measurement. Its rate is chosen on part of the training set, never on dev."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import lab

import minibert
from minibert import Example, Item, Tokenizer
from minibert.randomness import generator
from minibert.workflows.tasks.tag import Tag


class Test(NamedTuple):
    task: str
    data: str
    score: str
    epochs: float
    count: int | None = None  # of the training examples
    frozen: bool = False


TAGS = Test("tag", "ud_ewt", "accuracy", epochs=4)
FEW_TAGS = TAGS._replace(epochs=20, count=200)
SENTIMENT = Test("classify", "sst2", "accuracy", epochs=1, count=20_000)
SIMILARITY = Test("regress", "stsb", "spearman", epochs=2)


class TagAtLastPiece(Tag):
    """At a word's first piece, a left-to-right model has not yet seen the rest of that word."""

    name = "tag-at-last-piece"

    def prepare(self, example: Example, tokenizer: Tokenizer, max_length: int) -> list[Item]:
        text, items = " ".join(example.words), []
        for item in super().prepare(example, tokenizer, max_length):
            further = (max(len(tokenizer.pieces(text[a:b])) - 1, 0) for a, b in item.target.spans)
            end = len(item.encodings[0].ids) - 2  # a window may cut a word short
            rows = [min(first + more, end) for first, more in zip(item.target.rows, further)]
            items.append(replace(item, target=item.target._replace(rows=rows)))
        return items

    def head_shapes(self, config: minibert.Config) -> dict[str, Any]:
        return Tag(self.labels).head_shapes(config)


@functools.cache
def examples(test: Test, split: str) -> tuple[Sequence[Example], Sequence[Example]]:
    """What to learn from, and what to score: for "tuning" a fifth of the training set."""
    task = test.task.partition("-")[0]
    train, dev = (list(minibert.read_data(task, test.data, name)) for name in ("train", "dev"))
    train = [train[index] for index in generator(0, "order").permutation(len(train))]
    if split == "tuning":
        cut = len(train) - len(train) // 5
        train, dev = train[:cut], train[cut:][:2000]
    return train[: test.count], dev


def fine_tune(
    start: lab.Run | str, test: Test, lr: float, seed: int, split: str
) -> minibert.Result:
    model = lab.model_of(start)
    train, dev = examples(test, split)
    settings = minibert.Settings(epochs=test.epochs, lr=lr, seed=seed, batch_size=16, dropout=0.1)
    options = {"model": model, "dev": dev, "frozen": test.frozen, "settings": settings}
    return minibert.finetune(test.task, train, **options)


def tuned(start: lab.Run | str, test: Test, lr: float, seed: int, split: str) -> dict[str, float]:
    return {"score": fine_tune(start, test, lr, seed, split).metrics[test.score] or 0.0}
