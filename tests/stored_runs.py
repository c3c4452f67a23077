"""The calls that began the unfinished runs in stored/0.1.0/runs, by folder. Never change one."""

from functools import partial

import minibert
from minibert import Config, Example
from tests.helpers import ROOT

STORED = ROOT / "tests/stored/0.1.0"
EXAMPLES = {
    "classify": [Example("a b a", "b", "x"), Example("b", "a a", "y"), Example("ab", "b a", "z")],
    "regress": [Example("a b a", "b", 0.5), Example("b", "a", -1.0), Example("ab", "b b", 2.0)],
    "tag": [Example("ab b ba", label="B-x I-x O"), Example("a " * 13, label="O B-y " * 6 + "O")],
    "qa": [Example("a", "b b a a b ab b a a b b", ["a b"]), Example("b a", "ab b", [])],
    "choose": [
        Example("a b", label=2, choices=["a", "b a", "b"]),
        Example("b", label=0, choices=["ba", "b"]),
    ],
}
SIZE = Config(hidden_size=4, layers=2, heads=2, feed_forward_size=6, positions=12)


def settings(**changes):
    return minibert.Settings(steps=4, batch_size=2, lr=0.05, dropout=0.2, **changes)


def finetune(task, model="bert", frozen=False, careful=False, *, output, **changes):
    if careful:
        changes |= {"layer_decay": 0.5, "gradual_unfreezing": True, "beta2": 0.98}
    options = {"model": STORED / model, "frozen": frozen, "settings": settings(**changes)}
    minibert.finetune(task, EXAMPLES[task], output=output, **options)


def regress_large(*, output, **changes):
    examples = [Example("a b", label=450), Example("b", label=1200), Example("ab", label=5200)]
    options = {"model": STORED / "bert", "settings": settings(**changes)}
    minibert.finetune("regress", examples, output=output, **options)


def pretrain(options, *, output, **changes):
    if "model" not in options:
        options = {"size": SIZE, "vocab": STORED / "bert", **options}
    minibert.pretrain(STORED / "corpus.txt", output=output, settings=settings(**changes), **options)


def distill(*, output, **changes):
    examples = minibert.read_data("classify", STORED / "train.csv")
    options = {"size": SIZE, "output": output, "settings": settings(**changes)}
    minibert.distill(STORED / "classifier", examples, **options)


def multitask(*, output, **changes):
    tasks = {name: (name, EXAMPLES[name]) for name in ("classify", "tag")}
    minibert.multitask(tasks, model=STORED / "bert", output=output, settings=settings(**changes))


def subclass(*, output, **changes):
    class Doubled(minibert.Model):
        def encode(self, batch):
            y, backward = super().encode(batch)
            return 2 * y, lambda dy: backward(2 * dy)

    bert = minibert.load(STORED / "bert")
    model = Doubled.create(bert.config, bert.tokenizer, start_from=bert.parameters)
    minibert.finetune(
        "tag", EXAMPLES["tag"], model=model, output=output, settings=settings(**changes)
    )


RUNS = {
    **{task: partial(finetune, task) for task in EXAMPLES},
    "regress-large": regress_large,
    "frozen": partial(finetune, "tag", frozen=True),
    "ulmfit": partial(finetune, "classify", careful=True),
    **{
        f"classify-{name}": partial(finetune, "classify", name)
        for name in ("albert", "distilbert", "elmo", "gpt", "roberta", "word2vec")
    },
    "pretrain": partial(pretrain, {}),
    "pretrain-further": partial(pretrain, {"model": STORED / "roberta", "whole_word": True}),
    **{
        f"pretrain-{name}": partial(pretrain, {"architecture": name, "quick_start": quick})
        for name, quick in [
            ("bert", True),
            ("albert", True),
            ("gpt", True),
            ("elmo", False),
            ("word2vec", False),
        ]
    },
    "distill": distill,
    "multitask": multitask,
    "subclass": subclass,
}
