"""A very small model's blocks and losses, with dropout on, for both suites."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from string import ascii_lowercase
from typing import Any

import numpy as np

from minibert.architectures import tensors
from minibert.architectures.architecture import BERT, Architecture, config_for, pretraining_shapes
from minibert.architectures.model import Model
from minibert.architectures.pretraining import Options, Pretraining
from minibert.arrays import Array
from minibert.data.corpus import Corpus
from minibert.data.examples import Example
from minibert.gradcheck.cases import Case
from minibert.model import heads
from minibert.model.batch import Batch
from minibert.model.config import Config
from minibert.model.embeddings import embeddings
from minibert.model.encoder import Run, encoder_layer, self_attention
from minibert.model.layer_mix import layer_mix
from minibert.parameters import Parameter
from minibert.randomness import dropout_keys
from minibert.tasks.classify import sentence_head
from minibert.text.tokenizer import SPECIAL_TOKENS, Tokenizer
from minibert.training.objective import Objective
from minibert.workflows.finetune import Supervised
from minibert.workflows.tasks.task import TASKS

TOKENIZER = Tokenizer([*SPECIAL_TOKENS, *ascii_lowercase[:8], "##a", "##b"])
CONFIG = Config(
    vocab_size=len(TOKENIZER), hidden_size=8, layers=2, heads=2, feed_forward_size=12, positions=12
).with_dropout(0.2)
EXAMPLES = {
    "classify": [Example("a b a", "c", "x"), Example("d", None, "y"), Example("e f", "g h", "z")],
    "regress": [Example("a b a", "c", 0.5), Example("d", None, -1.0), Example("e", "g h", 2.0)],
    "tag": [Example("ab c da", label="B-x I-x O"), Example("e " * 13, label="O B-y " * 6 + "O")],
    "qa": [Example("a", "b c d e f g h a b c d", ["e f"]), Example("c d", "ab h", [])],
    "choose": [
        Example("a b", label=2, choices=["c", "d e", "f"]),
        Example("g", label=0, choices=["ha", "b"]),
    ],
}


def small_model(
    head: dict[str, Any], seed: int = 0, architecture: Architecture = BERT, size: Config = CONFIG
) -> Model:
    """With weights large enough that every term of every gradient matters."""
    model = Model.create(size, TOKENIZER, head, architecture=architecture)
    with model.parameters.flat.edit() as values:
        values[...] = 0.3 * np.random.default_rng(seed).standard_normal(values.shape)
    return model


def wide_model(head: dict[str, Any], seed: int, architecture: Architecture, size: Config) -> Model:
    """With smaller matrices, and gains near one, for activations like a real model's."""
    model = small_model(head, seed, architecture, size)
    for name, parameter in model.parameters.items():
        with parameter.edit() as value:
            value *= 0.3 if value.ndim == 2 else 1
            value += value.ndim == 1 and name.endswith(".weight")
    return model


def block_cases(seed: int = 0) -> Iterator[Case]:
    rng = np.random.default_rng(seed)
    texts = [("a b a", "c"), ("d", None), ("e f", "g ha")]
    batch = Batch.pack([TOKENIZER.encode(*pair) for pair in texts], dropout_keys(seed, 0, 3))
    x = rng.standard_normal((len(batch.ids), CONFIG.hidden_size))
    model, run = small_model({}, seed), Run(batch, CONFIG)

    weights = tensors.bert_weights(model)
    yield Case("embeddings", embeddings, (batch, weights.embeddings, CONFIG))
    yield Case("self_attention", self_attention, (x, weights.layers[0], run))
    yield Case("encoder_layer", encoder_layer, (x, weights.layers[0], run))
    yield Case("hidden_states", all_states, (model, batch))
    yield Case("layer_mix", _mix_of_two, (x, x[::-1], Parameter(rng.standard_normal(2))))
    model = small_model(tensors.masked_lm_shapes(CONFIG) | tensors.sentence_shapes(CONFIG, 3), seed)
    for_tokens, for_sentences = tensors.masked_lm_weights(model), tensors.sentence_weights(model)
    yield Case("pooler", heads.pooler, (x, batch, for_sentences.pooler, CONFIG))
    yield Case("masked_lm_head", heads.masked_lm_head, (x, np.array([1, 4, 7]), for_tokens, CONFIG))
    yield Case("next_sentence_head", heads.next_sentence_head, (x, batch, for_sentences, CONFIG))
    yield Case("classifier_head", sentence_head, (x, batch, for_sentences, CONFIG))


def loss_cases(seed: int = 0) -> Iterator[Case]:
    with small_corpus() as corpus:
        case = loss_case("pretraining", *pretraining(BERT, corpus, seed), seed)
    yield case
    for name in EXAMPLES:
        objective = supervised(name)
        yield loss_case(
            name, objective, small_model(objective.task.head_shapes(CONFIG), seed), seed
        )


def wide_cases(seed: int = 0) -> Iterator[Case]:
    """With heads of a real model's size, which a kernel that runs whole layers may insist on."""
    size = replace(CONFIG, hidden_size=128, feed_forward_size=264, positions=70)
    head = pretraining_shapes(BERT, size) | tensors.sentence_shapes(size, 2, tensors.NEXT_SENTENCE)
    model = wide_model(head, seed, BERT, size)
    with small_corpus() as corpus:
        objective, _ = pretraining(BERT, corpus, seed)
        case = loss_case("wide pretraining", objective, model, seed)
    yield case
    encodings = [TOKENIZER.encode(text) for text in ("a b c d " * 17, "e", "f g ha")]
    for name, keys in ("", dropout_keys(seed, 0, 3)), (", no dropout", None):
        yield Case(f"wide hidden_states{name}", all_states, (model, Batch.pack(encodings, keys)))


def loss_case(name: str, objective: Objective, model: Model, seed: int) -> Case:
    """One step on all of an objective's items."""
    items = objective.items(np.arange(len(objective)), np.random.default_rng(seed))
    keys = dropout_keys(seed, 0, len(items))
    return Case(
        f"{name} loss", partial(objective.loss, items=items, whole=items, keys=keys), (model,)
    )


def small_corpus() -> Corpus:
    return Corpus(enumerate(["a b a c d ab", "e f g", "h ha c c b", "d d a"]), TOKENIZER, room=9)


def pretraining(architecture: Architecture, corpus: Corpus, seed: int) -> tuple[Pretraining, Model]:
    """An architecture's own objective, and a model to train on it."""
    config, kind = config_for(architecture, CONFIG), architecture.pretraining
    head, paired = pretraining_shapes(architecture, config), kind.paired and config.segments > 1
    head |= tensors.sentence_shapes(config, 2, tensors.NEXT_SENTENCE) if paired else {}
    objective = kind(corpus, np.arange(len(corpus)), TOKENIZER, Options(0.4, paired=paired))
    return objective, small_model(head, seed, architecture)


def supervised(name: str) -> Supervised:
    task = TASKS[name].for_examples(EXAMPLES[name])
    items = [item for e in task.check(EXAMPLES[name]) for item in task.prepare(e, TOKENIZER, 12)]
    return Supervised(task, items)


def all_states(model: Model, batch: Batch) -> tuple[Array, Any]:
    states, backward = model.hidden_states(batch)
    return np.stack(states), lambda dstates: backward(dict(enumerate(dstates)))


def _mix_of_two(a: Array, b: Array, scores: Parameter) -> tuple[Array, Any]:
    return layer_mix([a, b], scores)
