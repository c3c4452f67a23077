"""--lora and --freeze."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file

import minibert
from minibert import MinibertError, Settings
from minibert.checkpoints.tensors import TensorFile
from minibert.gradcheck.model_cases import CONFIG, EXAMPLES, small_model, supervised
from minibert.swapping import REFERENCES
from minibert.training import loop
from minibert.training.adapting import Adapting
from minibert.training.run_folder import RunFolder
from minibert.views import buffers_of
from tests.helpers import TASKS, assert_close, small_relative
from tests.relatives.test_every_relative import interrupted_then_resumed

QUICK = Settings(steps=3, batch_size=4, lr=1e-2, warmup=0, max_length=12)
TRANSFORMERS = ["bert", "gpt", "albert", "modernbert", "t5", "xlnet", "mpnet"]


def changed(start, end):
    names = start.parameters.keys() & end.parameters.keys()
    return {n for n in names if (start.parameters[n].value != end.parameters[n].value).any()}


def step_of(held, objective):
    items, keys = objective.prepared, minibert.dropout_keys(0, 0, len(objective.prepared))
    with held.computing():
        loss, backward = objective.loss(held.model, items, items, keys)
        backward(1.0)
    return loss


@pytest.mark.parametrize("architecture", TRANSFORMERS)
@pytest.mark.parametrize("backend", ["numpy", "cpu"])
def test_an_adapters_gradient_is_the_merged_models_by_the_chain_rule(architecture, backend):
    objective = supervised("classify")
    model = small_model(objective.task.head_shapes(CONFIG), architecture=architecture)
    with minibert.use(backend):
        held = Adapting(model, 2, 0, 0)
        with held.trained.flat.edit() as values:
            values += 0.2 * np.random.default_rng(0).standard_normal(values.shape)
        loss = step_of(held, objective)
    assert buffers_of(model.parameters.flat).grads is None
    held.finish()
    items = objective.prepared
    wanted, backward = objective.loss(model, items, items, minibert.dropout_keys(0, 0, 3))
    backward(1.0)
    assert_close(loss, wanted, 1e-5)
    assert any("lora_A" in name for name in held.trained)
    for name, parameter in held.trained.items():
        matrix, _, side = name.partition(".lora_")
        whole = model.parameters[f"{matrix}.weight" if side else name].grad
        if side:
            a, b = (held.trained[f"{matrix}.lora_{x}.weight"].value for x in "AB")
            whole = b.T @ whole if side[0] == "A" else whole @ a.T
        assert_close(parameter.grad, whole, 1e-5)


@pytest.mark.parametrize(("rank", "freeze"), [(2, 0), (None, 1), (2, 1)])
def test_no_product_is_spent_on_a_frozen_weight(rank, freeze):
    objective, products = supervised("classify"), []
    model = small_model(objective.task.head_shapes(CONFIG))
    frozen = [
        p.value
        for n, p in model.parameters.items()
        if ".layer.0." in n or (rank and ".layer." in n)
    ]

    def counting(a, b):
        c, backward = REFERENCES["matmul"](a, b)
        is_frozen = any(np.shares_memory(b, value) for value in frozen)
        products.extend(["forward"] * is_frozen)
        return c, lambda dc: products.extend(["for the weight"] * is_frozen) or backward(dc)

    held = Adapting(model, rank, freeze, 0)
    with minibert.use(matmul=counting):
        step_of(held, objective)
    # A layer has four. One that is adapted has them again, to pass the gradient on.
    assert products == ["forward"] * (4 * freeze + 8 * (2 - freeze) * bool(rank))
    assert held.trained.flat.grad.any() and buffers_of(model.parameters.flat).grads is None


@pytest.mark.parametrize("task", [*TASKS, "seq2seq", "retrieve"])
def test_only_the_layers_matrices_change_each_by_that_rank(task, tmp_path):
    start = small_relative("t5" if task == "seq2seq" else "bert")
    options = {"model": start, "dev": "sample", "output": tmp_path}
    settings = Settings(steps=3, batch_size=4, lr=1e-2, warmup=0, max_length=40)
    result = minibert.finetune(task, "sample", lora=2, settings=settings, **options)
    saved = minibert.load(tmp_path)
    matrices = {n for n, p in start.parameters.items() if ".layer." in n and len(p.shape) == 2}
    assert {n for n in changed(start, saved) if "pooler" not in n} == matrices
    for name in matrices:
        change = saved.parameters[name].value - start.parameters[name].value
        assert 1 <= np.linalg.matrix_rank(change, tol=1e-5) <= 2
    assert minibert.evaluate(saved, "sample") == result.metrics
    assert json.loads((tmp_path / "adapter/adapter_config.json").read_bytes())["r"] == 2


def test_freezing_is_training_with_those_rates_at_zero():
    start, examples = small_model({}), EXAMPLES["classify"]
    ours = minibert.finetune("classify", examples, model=start, freeze=1, settings=QUICK).model
    low = {n for n in start.parameters if n.startswith(("embeddings.", "encoder.layer.0."))}
    assert start.parameters.keys() - changed(start, ours) == low

    wanted = minibert.finetune(
        "classify", examples, model=start, settings=Settings(steps=1, lr=1e-30, max_length=12)
    ).model
    objective = supervised("classify")
    objective.task.labels = wanted.purpose.labels
    loop.train(
        wanted, objective, QUICK, RunFolder(None, QUICK), lambda name: float(name not in low)
    )
    assert_close(ours.parameters.flat.value, wanted.parameters.flat.value, 1e-6)


@pytest.mark.parametrize("options", [{"lora": 2}, {"freeze": 1}])
def test_a_run_resumes_bit_for_bit_from_an_ordinary_model(options, tmp_path, monkeypatch):
    start, careful = small_relative("bert"), {"gradual_unfreezing": True, "layer_decay": 0.5}

    def run(name, **changes):
        if changes.get("resume"):
            stored = TensorFile(tmp_path / name / "checkpoint/model.safetensors")
            assert stored.shapes["optimizer.mean"] == stored.shapes["optimizer.weights"]
            assert stored.shapes["optimizer.mean"] < start.parameters.flat.shape
            assert minibert.predict(tmp_path / name / "checkpoint", "Snow.")
            with pytest.raises(MinibertError, match=f"--{min(options)} was"):
                train(name, changes, {})
        return train(name, changes, options).model.parameters.flat.value.tolist()

    def train(name, changes, options):
        settings = Settings(steps=5, batch_size=4, lr=1e-2, eval_every=2, **careful, **changes)
        where = {"model": start, "output": tmp_path / name, "settings": settings}
        return minibert.finetune("classify", "sample", dev="sample", **where, **options)

    assert interrupted_then_resumed(run, monkeypatch) == run("whole")


def test_the_best_step_is_in_both_the_model_and_the_adapter(tmp_path, monkeypatch):
    start, seen, merits = small_relative("bert"), [], iter([0, 1, 0, 0])
    monkeypatch.setattr("minibert.training.watching.merit", lambda scores: next(merits))
    result = minibert.finetune(
        "classify", "sample", dev="sample", model=start, lora=2, output=tmp_path,
        settings=Settings(steps=4, lr=1e-2, warmup=0, eval_every=1, keep_best=True),
        callback=lambda entry, model: seen.append(model.parameters.flat.value.copy()),
    )  # fmt: skip
    assert result.metrics["best_step"] == 2 and abs(seen[1] - seen[3]).max() > 1e-3
    assert not changed(minibert.load(tmp_path), result.model)
    assert_close(result.model.parameters.flat.value, seen[1], 1e-6)
    adapter, name = (
        load_file(tmp_path / "adapter/adapter_model.safetensors"),
        "encoder.layer.0.output.dense",
    )
    a, b = (adapter[f"base_model.model.bert.{name}.lora_{x}.weight"] for x in "AB")
    before, after = (model.parameters[f"{name}.weight"].value for model in (start, result.model))
    assert_close(before + b @ a, after, 1e-6)


def test_what_makes_no_sense_is_refused():
    for architecture, options, message in [
        ("bert", {"lora": 0}, "--lora must be a whole number of at least 1"),
        ("bert", {"lora": True}, "--lora must be a whole number"),
        ("bert", {"lora": 13}, "at most 12"),
        ("bert", {"freeze": 3}, "at most 2"),
        ("bert", {"lora": 2, "freeze": 2}, "no layer's matrix"),
        ("bert", {"lora": 2, "frozen": True}, "neither --frozen"),
        ("albert", {"freeze": 1}, "one layer's weights for them all"),
        ("word2vec", {"lora": 2}, "no layer's matrix"),
    ]:
        with pytest.raises(MinibertError, match=message):
            minibert.finetune("classify", "sample", model=small_relative(architecture), **options)
