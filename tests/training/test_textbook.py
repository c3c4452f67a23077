"""The files that the README lists are all of BERT: they train one, and need nothing else."""

import ast
import re
from functools import partial

import numpy as np

from minibert import ops
from minibert.model.batch import Batch
from minibert.model.bert import BertWeights, bert, last_state
from minibert.model.config import Config
from minibert.model.embeddings import EmbeddingWeights
from minibert.model.encoder import LayerWeights
from minibert.model.heads import MaskedLMWeights, SentenceWeights
from minibert.ops import Dense, Norm
from minibert.parameters import Parameters
from minibert.pretraining.losses import Heads, Targets, pretraining_loss
from minibert.pretraining.masking import Vocabulary, choose_tokens, hide_tokens
from minibert.pretraining.pairs import lay_out, sentence_pair
from minibert.training.adamw import AdamW
from minibert.training.schedule import learning_rate
from minibert.training.step import train_step
from tests.helpers import ROOT, assert_close

CLS, SEP, MASK, V, H, F = 0, 1, 2, 7, 16, 32
CONFIG = Config(vocab_size=V, hidden_size=H, layers=1, heads=2, feed_forward_size=F, positions=12)


def new_weights(rng):
    tables = {"tokens": (V, H), "positions": (12, H), "segments": (2, H), "bias": (V,)}
    matrices = {"qkv": (3 * H, H), "expand": (F, H), "contract": (H, F), "pair": (2, H)}
    matrices |= dict.fromkeys(["output", "transform", "pooler"], (H, H))
    matrices |= dict.fromkeys(["norm0", "norm1", "norm2", "norm3"], (H,))
    biases = {f"{name} bias": shape[:1] for name, shape in matrices.items()}
    p = Parameters(tables | matrices | biases)
    for name, parameter in p.items():
        with parameter.edit() as value:
            value[...] = 0.2 * rng.standard_normal(value.shape) if value.ndim > 1 else 0
            value += name.startswith("norm") and not name.endswith("bias")
    dense = {name: Dense(p[name], p[f"{name} bias"]) for name in matrices}
    norm = [Norm(*dense[f"norm{i}"], 1e-12) for i in range(4)]
    layer = [dense["qkv"], dense["output"], norm[1], dense["expand"], dense["contract"], norm[2]]
    embeddings = EmbeddingWeights(p["tokens"], p["positions"], p["segments"], norm[0])
    heads = Heads(
        MaskedLMWeights(dense["transform"], norm[3], Dense(p["tokens"], p["bias"])),
        SentenceWeights(dense["pooler"], dense["pair"]),
    )
    return p, BertWeights(embeddings, [LayerWeights(*layer)]), heads


def new_batch(rng, size=16):
    """Each document repeats one token, so both tasks can be learned."""
    vocabulary, rows = Vocabulary(MASK, np.arange(V) > MASK, np.arange(MASK + 1, V)), []
    for _ in range(size):
        own, other = ((np.full(8, token), [0, 4]) for token in rng.permutation(V - 3)[:2] + 3)
        a, b, label = sentence_pair(own, lambda other=other: other, 9, rng)
        ids, segments = lay_out([a, b], CLS, SEP)
        at = choose_tokens(ids, vocabulary, 0.15, rng)
        rows.append((hide_tokens(ids, at, vocabulary, rng), segments, at, ids[at], [label]))
    ids, segments, at, originals, labels = map(np.concatenate, zip(*rows))
    batch = Batch(ids, segments, np.full(size, 11))
    return batch, Targets(batch.starts + at, originals, labels, len(at), size)


def test_the_textbook_alone_trains_a_bert():
    rng = np.random.default_rng(0)
    parameters, weights, heads = new_weights(rng)

    def encode(batch):
        return last_state(bert(batch, weights, CONFIG))

    def loss_of(example):
        return pretraining_loss(encode, *example, heads, CONFIG)

    optimizer, losses = AdamW(parameters), []
    for step in range(400):
        lr = learning_rate(step, 400, 1e-2, 0.1)
        losses.append(train_step(loss_of, [new_batch(rng)], optimizer, lr)[0])
    assert np.mean(losses[:5]) > np.log(4) + np.log(2) and np.mean(losses[-20:]) < 0.5


def test_a_step_adds_up_its_batches_and_clips_once():
    parameters, updates = Parameters({"w": (2,)}), []
    optimizer = AdamW(parameters)
    optimizer.update = lambda lr, gradient_scale: updates.append((lr, gradient_scale))

    def add(gradient, dloss):
        parameters.flat.grad += dloss * np.array(gradient)

    def step(*batches):
        parameters.flat.grad = 0
        return train_step(lambda g: (sum(g), partial(add, g)), batches, optimizer, 0.5)

    assert step([1, 4], [2, 0]) == (7, 5) and parameters.flat.grad.tolist() == [3, 4]
    step([0.3, 0.4])
    assert_close(updates, [(0.5, 1 / 5), (0.5, 1)], 1e-6)


def reading_list():
    section = (ROOT / "README.md").read_text(encoding="utf-8").partition("## Read it")[2]
    return re.findall(r"\]\((minibert/[\w/]+\.py)\)", section.partition("\n## ")[0])


def lines_of_code(text):
    lines = text.splitlines()
    for node in ast.walk(ast.parse(text)):
        is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if isinstance(node, ast.Import | ast.ImportFrom) or (
            is_docstring and node.value.value != ...
        ):
            lines[node.lineno - 1 : node.end_lineno] = [""] * (node.end_lineno - node.lineno + 1)
    return sum(bool(line.strip()) and not line.strip().startswith("#") for line in lines)


def test_the_readmes_list_is_short_and_leaves_nothing_out():
    texts = {name: (ROOT / name).read_text(encoding="utf-8") for name in reading_list()}
    assert "minibert/model/bert.py" in texts and "minibert/training/step.py" in texts
    assert sum(map(lines_of_code, texts.values())) < 600
    homes = set()
    for node in (node for text in texts.values() for node in ast.walk(ast.parse(text))):
        if isinstance(node, ast.ImportFrom) and node.module == "minibert.ops":
            homes |= {getattr(ops, alias.name).__module__ for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("minibert"):
            homes.add(node.module)
    unlisted = {home for home in homes if home.replace(".", "/") + ".py" not in texts}
    # The README says what the first two do. BERT uses neither of the others.
    assert unlisted == {
        f"minibert.{x}" for x in ("swapping", "checked", "ops.gelu_tanh", "ops.relu")
    }
