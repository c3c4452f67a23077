import functools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import minibert
from minibert.workflows.new_model import new_model

SAMPLES = Path(minibert.__file__).parent / "data/samples"
ROOT = Path(__file__).parents[1]
TASKS = ["classify", "regress", "tag", "qa", "choose"]


@functools.cache
def sample_tokenizer():
    texts = [path.read_text(encoding="utf-8") for path in sorted(SAMPLES.iterdir())]
    return minibert.learn_vocabulary(texts, 600)


def small_pretrained(**changes):
    tokenizer = sample_tokenizer()
    sizes = {"hidden_size": 24, "layers": 2, "heads": 2, "feed_forward_size": 40, "positions": 96}
    config = minibert.Config(vocab_size=len(tokenizer), **sizes | changes)
    model = new_model(config, tokenizer, next_sentence=config.segments > 0, seed=0)
    with model.parameters.flat.edit() as values:
        values += 0.1 * np.random.default_rng(0).standard_normal(values.shape)
    return model


def tuned(task, model, steps=2, **options):
    settings = minibert.Settings(steps=steps, batch_size=6, lr=3e-3)
    return minibert.finetune(
        task, "sample", dev="sample", model=model, settings=settings, **options
    )


def items_for(model, count=7):
    task = minibert.Task.of(model)
    examples = task.check(list(minibert.read_data(task.name, "sample")))[:count]
    return task, [item for e in examples for item in task.prepare(e, model.tokenizer, 64)]


def python(*args, **environment):
    command, env = [sys.executable, *map(str, args)], os.environ | environment
    done = subprocess.run(command, env=env, capture_output=True, encoding="utf-8", timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def assert_close(got, wanted, tolerance):
    """Unlike numpy's, this fails on NaN and on broadcasting."""
    got, wanted = np.asarray(got), np.asarray(wanted)
    assert got.shape == wanted.shape
    assert np.abs(got - wanted).max() <= tolerance


@functools.cache
def small_relative(architecture):
    """Trained for a step, then shaken so that every weight matters. Do not change it."""
    size = minibert.Config(hidden_size=12, layers=2, heads=2, feed_forward_size=20, positions=96)
    settings = minibert.Settings(steps=1, batch_size=2)
    model = minibert.pretrain(
        "sample", architecture=architecture, size=size, vocab=sample_tokenizer(), settings=settings
    ).model
    with model.parameters.flat.edit() as values:
        values += 0.2 * np.random.default_rng(0).standard_normal(values.shape)
    return model
