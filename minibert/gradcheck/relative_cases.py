"""The backward passes of every registered architecture but BERT, and of the other ways to train."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from minibert.architectures.architecture import ARCHITECTURES, BERT, Architecture, config_for
from minibert.architectures.model import Model
from minibert.architectures.subclasses import is_adopted
from minibert.architectures.tensors import dense_shapes, layer_weights
from minibert.data.examples import Example
from minibert.gradcheck.cases import Case
from minibert.gradcheck.model_cases import (
    CONFIG,
    TOKENIZER,
    all_states,
    loss_case,
    pretraining,
    small_corpus,
    small_model,
    supervised,
)
from minibert.model.encoder import Run
from minibert.ops import Dense
from minibert.ops.low_rank import low_rank
from minibert.ops.lstm import LstmWeights, lstm
from minibert.ops.weighted_cross_entropy import weighted_cross_entropy
from minibert.parameters import Parameter, Parameters
from minibert.randomness import dropout_keys
from minibert.relatives.t5 import T5, T5Config
from minibert.training import mt_dnn
from minibert.training.distillation import PROJECTION, soft_target_loss
from minibert.training.megatron import megatron_layer, share_of
from minibert.training.objective import Objective
from minibert.workflows.distillation import Distillation, Recipe
from minibert.workflows.finetune import Supervised
from minibert.workflows.tasks.retrieve import Retrieve
from minibert.workflows.tasks.seq2seq import Seq2Seq
from minibert.workflows.tasks.task import batch_of

_ONE_LAYER = replace(CONFIG, layers=1)
_HEADS = {"classify": "sentence_head", "tag": "token_head", "qa": "span_head"}


def relative_cases(seed: int = 0) -> Iterator[Case]:
    rng = np.random.default_rng(seed)
    gates, bias, recurrent = (Parameter(rng.standard_normal(s)) for s in [(8, 3), (8,), (8, 2)])
    weights = LstmWeights(Dense(gates, bias), recurrent)
    yield Case("lstm", lstm, (rng.standard_normal((8, 3)), np.array([3, 1, 4]), weights))
    logits, teachers = 2 * rng.standard_normal((2, 4, 5))
    soft = partial(soft_target_loss, teacher_logits=teachers, temperature=2, count=6)
    yield Case("soft targets", soft, (logits,))
    x, a, b = (rng.standard_normal(shape) for shape in [(5, 6), (2, 6), (4, 2)])
    yield Case("low_rank", low_rank, (x, Parameter(a), Parameter(b)))
    weighted = partial(weighted_cross_entropy, weights=rng.random(4), total=3.0)
    yield Case("weighted_cross_entropy", weighted, (logits, np.array([0, 4, 2, 2])))
    yield _megatron_case(seed)
    for name, objective, model in objectives(seed):
        yield loss_case(name, objective, model, seed)
    batch = batch_of(supervised("classify").prepared, dropout_keys(seed, 0, 3))
    for architecture in _relatives():
        model = small_model({}, seed, architecture, _ONE_LAYER)
        yield Case(f"{architecture.name} hidden_states", all_states, (model, batch))


def objectives(seed: int = 0) -> Iterator[tuple[str, Objective, Model]]:
    """Each architecture's pretraining and the heads that are its own, with a model for each."""
    with small_corpus() as corpus:
        for architecture in _relatives():
            yield f"{architecture.name} pretraining", *pretraining(architecture, corpus, seed)
            for task, head in _HEADS.items():
                if getattr(architecture, head) is not getattr(BERT, head):
                    objective = supervised(task)
                    shapes = objective.task.head_shapes(config_for(architecture, _ONE_LAYER))
                    model = small_model(shapes, seed, architecture, _ONE_LAYER)
                    yield f"{architecture.name} {task}", objective, model

    seq2seq = Seq2Seq()  # with the settings that a new T5 does not have
    pairs = [
        Example("a b a", label="c ab"),
        Example("d", label="e f g h"),
        Example("e f", "g", "b"),
    ]
    items = [item for example in pairs for item in seq2seq.prepare(example, TOKENIZER, 12)]
    config = T5Config(**vars(_ONE_LAYER), decoder_layers=2, head_size=3, gated=True, tied=True)
    yield (
        "seq2seq",
        Supervised(seq2seq, items),
        small_model(seq2seq.head_shapes(config), seed, T5, config),
    )

    pairs = [Example("a b", "c d e"), Example("f", "g", choices=["h a"]), Example("ab", "g")]
    retrieve = Retrieve.for_examples(pairs)
    items = [item for example in pairs for item in retrieve.prepare(example, TOKENIZER, 12)]
    yield "retrieve", Supervised(retrieve, items), small_model({}, seed, size=_ONE_LAYER)

    classify, tag = supervised("classify"), supervised("tag")
    several = {
        mt_dnn.head_prefix(index) + name: shape
        for index, one in enumerate([classify, tag])
        for name, shape in one.task.head_shapes(CONFIG).items()
    }
    together = mt_dnn.MultiTask({"classify": classify, "tag": tag})
    yield "multi-task", together, small_model(several, seed, size=_ONE_LAYER)
    yield "distillation", *distillation("classify", seed)


def _megatron_case(seed: int) -> Case:
    """The second of two ranks, as if the first's share of each sum were zero."""
    model, rng = small_model({}, seed, size=_ONE_LAYER), np.random.default_rng(seed)
    shares = {name: share_of(name, p.shape, 1, 2) for name, p in model.parameters.items()}
    shapes = {n: model.parameters[n].value[x].shape for n, x in shares.items() if x is not None}
    held = Model(model.config, TOKENIZER, Parameters(shapes), model.purpose)
    with held.parameters.flat.edit() as values:
        values[...] = 0.3 * rng.standard_normal(values.shape)
    batch = batch_of(supervised("classify").prepared, dropout_keys(seed, 0, 3))
    x = rng.standard_normal((len(batch.ids), CONFIG.hidden_size))
    layer = partial(megatron_layer, rank=1, ranks=2, total=lambda x: x)
    return Case("megatron_layer", layer, (x, layer_weights(held, 0), Run(batch, model.config)))


def _relatives() -> list[Architecture]:
    """Not a user's subclasses of Model, which need not have a backward, or take our arguments."""
    return [a for a in ARCHITECTURES.values() if a is not BERT and not is_adopted(a)]


def distillation(name: str, seed: int = 0) -> tuple[Distillation, Model]:
    """All four terms, for a student that is shallower and narrower than its teacher."""
    taught, config = supervised(name), replace(_ONE_LAYER, hidden_size=6, heads=3)
    teacher = small_model(taught.task.head_shapes(CONFIG), seed + 1)
    head = taught.task.head_shapes(config) | dense_shapes(PROJECTION, 6, CONFIG.hidden_size)
    objective = Distillation(taught.task, taught.prepared, teacher, Recipe(2, 0.5, 1.5, 2, 30))
    return objective, small_model(head, seed, size=config)
