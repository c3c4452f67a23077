"""What the experiments share: the corpus and its three splits, and pretraining on it."""

import functools
import hashlib
import logging
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import variants  # noqa: F401 (registers it)
from filelock import FileLock

import minibert
from minibert.architectures.model import model_class
from minibert.architectures.pretraining import Options, Pretraining
from minibert.checkpoints.hub import POCKET
from minibert.data.corpus import Corpus
from minibert.data.token_cache import CachedText
from minibert.randomness import generator
from minibert.training import loop
from minibert.training.run_folder import RunFolder
from minibert.workflows.corpora import held_out_passages, reader
from minibert.workflows.new_model import new_model
from minibert.workflows.recipes import LAPTOP, RECIPES

MODELS = Path(__file__).parent / "models"  # which are not kept in git
SEEDS = 0, 1, 2
SCORED = 1500  # passages of a split, which hide 23,000 tokens
logging.getLogger("minibert").setLevel("ERROR")


class Run(NamedTuple):
    """One pretraining run. The defaults are the laptop recipe's."""

    tokens: int
    seed: int = 0
    architecture: str = LAPTOP.architecture
    layers: int = LAPTOP.size.layers
    hidden_size: int = LAPTOP.size.hidden_size
    heads: int = LAPTOP.size.heads
    feed_forward_size: int = LAPTOP.size.feed_forward_size
    window: int = LAPTOP.config["window"]
    global_every: int = LAPTOP.config["global_every"]
    local_base: float = LAPTOP.config["local_base"]
    first_weights: bool = True
    mask_rate: float = LAPTOP.mask_rate
    mixture: tuple[float, float] = LAPTOP.mixture
    paired: bool = False
    optimizer: str = LAPTOP.settings["optimizer"]
    lr: float = LAPTOP.rate(LAPTOP.size.hidden_size)
    batch_size: int = minibert.Settings.batch_size
    weight_decay: float = LAPTOP.settings["weight_decay"]
    dropout: float = LAPTOP.settings["dropout"]

    def only(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}


@functools.cache
def tokenizer() -> minibert.Tokenizer:
    """The one that the recipe learns from this corpus."""
    return minibert.load_tokenizer(POCKET)


@functools.cache
def corpus(paired: bool = False) -> Corpus:
    text = CachedText(reader(["wikipedia", "books"], None, None, None))
    return Corpus(text.tokens(tokenizer()), tokenizer(), room=126 - paired)


def splits(text: Corpus) -> dict[str, np.ndarray]:
    """Passages by document. "held out" is `pretrain`'s own, and "tuning" another twentieth."""
    kept, held = held_out_passages(text.documents, False)
    count = text.documents[-1] + 1
    chosen = generator(0, "hold out").permutation(count)[count // 20 : 2 * (count // 20)]
    is_tuning = np.isin(text.documents[kept], chosen)
    return {"train": kept[~is_tuning], "tuning": kept[is_tuning], "held out": held}


def objective(run: Run) -> Pretraining:
    kind, text = minibert.Architecture.named(run.architecture).pretraining, corpus(run.paired)
    options = Options(run.mask_rate, False, run.paired, run.mixture)
    return kind(text, splits(text)["train"], tokenizer(), options)


def untrained(run: Run) -> minibert.Model:
    architecture = minibert.Architecture.named(run.architecture)
    sizes = run.only("layers", "hidden_size", "heads", "feed_forward_size")
    recipe = LAPTOP._replace(
        config=LAPTOP.config | run.only("window", "global_every", "local_base")
    )
    config = recipe.config_for(architecture, minibert.Config(vocab_size=len(tokenizer()), **sizes))
    config = config.with_dropout(run.dropout)
    model = new_model(config, tokenizer(), run.paired, run.seed, None, model_class(architecture))
    if run.first_weights:
        LAPTOP.first_weights(model, objective(run).frequencies)
    return model


def pretrained(run: Run) -> minibert.Model:
    """Trained at the first call, and after that read from the disk. With no tokens, untrained."""
    folder = MODELS / hashlib.sha256(repr(run).encode()).hexdigest()[:16]
    MODELS.mkdir(exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):  # two measurements may want it at once
        if not (folder / "model.safetensors").exists():
            minibert.save(_trained(run), folder)
    return minibert.load(folder)


def by_recipe(recipe: str) -> Path:
    """The folder that `minibert pretrain` itself makes from 9 million tokens."""
    folder = MODELS / recipe
    MODELS.mkdir(exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "results.json").exists():
            options = {"vocab_size": 4096, "output": folder}
            settings = minibert.Settings(tokens=9_000_000, resume=True)
            minibert.pretrain(["wikipedia", "books"], recipe=recipe, settings=settings, **options)
    return folder


def model_of(start: Run | str) -> minibert.Model:
    """One of our runs, the name of a recipe, or the name of a published model."""
    if isinstance(start, Run):
        return pretrained(start)
    return minibert.load(by_recipe(start) if start in RECIPES else start)


def _trained(run: Run) -> minibert.Model:
    model = untrained(run)
    if run.tokens:
        names = run._fields & minibert.Settings.__dataclass_fields__.keys()
        settings = minibert.Settings(**run.only(*names))
        loop.train(model, objective(run), settings, RunFolder(None, settings))
    return model


def _sample(training: Pretraining, split: str) -> np.ndarray:
    return np.sort(generator(0, split).permutation(splits(training.corpus)[split])[:SCORED])


def own_loss(run: Run) -> dict[str, float]:
    """On the tuning split, the very loss that the run trained on."""
    model, training = pretrained(run), objective(run)
    tuning = type(training)(
        training.corpus, _sample(training, "tuning"), tokenizer(), training.options
    )
    items = tuning.items_to_score()
    parts = (items[start : start + 32] for start in range(0, len(items), 32))
    return {"loss": sum(float(tuning.loss(model, part, items, None)[0]) for part in parts)}


def losses(run: Run, split: str) -> dict[str, float]:
    """A run's scores on a split. `loss` is at [MASK], or at the next token."""
    model, training = pretrained(run), objective(run)
    scores = training.scores(model, training.held_out(_sample(training, split)))
    loss = scores["masked_loss" if training.masked else "lm_loss"]
    return {"loss": loss, "parameters": model.parameters.flat.value.size} | scores
