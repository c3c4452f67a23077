"""ULMFiT, MT-DNN and distillation: ways to train, rather than models."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import minibert
from minibert import MinibertError, Settings
from minibert.gradcheck.model_cases import CONFIG, EXAMPLES, TOKENIZER, small_model
from minibert.gradcheck.relative_cases import distillation
from minibert.parameters import Parameters
from minibert.training.distillation import matching_layers, soft_target_loss
from minibert.training.ulmfit import LayerwiseAdamW, levels_below_head
from minibert.workflows.distillation import Recipe
from tests.helpers import TASKS, assert_close, small_relative, tuned

LEVELS = ["classifier.bias", "encoder.layer.1.a", "encoder.layer.0.a", "embeddings.a"]
BRIEF = Settings(steps=2, batch_size=4)


def untrained():
    return minibert.Model.create(replace(CONFIG, layers=1), TOKENIZER)


def moves(updates, **options):
    """How far each level goes in each update, under a constant gradient."""
    parameters = Parameters(dict.fromkeys(LEVELS, (1,)), np.float64)
    optimizer, path = LayerwiseAdamW(parameters, rate_of=lambda name: 1, eps=0, **options), []
    for _ in range(updates):
        parameters.flat.grad = -0.1
        optimizer.update(1.0, gradient_scale=1)
        path.append(parameters.flat.value.copy())
    return np.diff(path, axis=0, prepend=0)


def test_each_layer_learns_more_slowly_than_the_one_above():
    assert_close(moves(1, decay=0.5, thaw_over=0), [[1, 0.5, 0.25, 0.125]], 1e-12)
    levels = levels_below_head(small_relative("gpt").parameters)
    assert levels["encoder.LayerNorm.bias"] == levels["encoder.layer.1.attention.qkv.bias"] == 1


def test_layers_thaw_from_the_top_and_start_with_an_ordinary_step():
    assert_close(moves(8, decay=1, thaw_over=8), np.repeat(np.tri(4), 2, axis=0), 1e-12)


@pytest.mark.parametrize(
    "change", [{"layer_decay": 0.5}, {"gradual_unfreezing": True}, {"beta2": 0.5}]
)
def test_the_options_reach_the_optimiser(model, change):
    def distance_moved(settings):
        trained = minibert.finetune("classify", "sample", model=model, settings=settings).model
        name = "embeddings.LayerNorm.bias"
        return np.abs(trained.parameters[name].value - model.parameters[name].value).sum()

    plain = Settings(steps=4, batch_size=4, lr=1e-2)
    ratio = distance_moved(replace(plain, **change)) / distance_moved(plain)
    assert ratio != 1 and 0 < ratio < (2 if "beta2" in change else 0.5)


def test_frozen_excludes_the_layer_options(model):
    with pytest.raises(MinibertError, match="--frozen trains no layers"):
        minibert.finetune(
            "tag", "sample", model=model, frozen=True, settings=Settings(layer_decay=0.5)
        )


def test_pretraining_on_a_tasks_text_leaves_out_its_labels(tmp_path):
    (tmp_path / "a.csv").write_bytes(b"kind,review\n" + b"zz,The mill turns. It is old.\n" * 30)
    options = {"task": "classify", "columns": {"text": "review"}, "settings": BRIEF}
    vocabulary = minibert.pretrain(
        tmp_path / "a.csv", size=CONFIG, **options
    ).model.tokenizer.vocabulary
    assert "mill" in vocabulary and not any("z" in piece for piece in vocabulary)


def test_several_tasks_share_an_encoder_and_each_is_learned(tmp_path):
    tasks = {
        name: (name, EXAMPLES[name], EXAMPLES[name]) for name in ("classify", "regress", "choose")
    }
    settings = Settings(steps=60, lr=2e-2, dropout=0)
    results = minibert.multitask(tasks, model=untrained(), output=tmp_path, settings=settings)
    assert results["classify"].metrics["accuracy"] == results["choose"].metrics["accuracy"] == 1
    assert results["regress"].metrics["mse"] < results["regress"].metrics["mse_baseline"] / 10
    shared = minibert.embed(tmp_path, "a b c")
    for name, result in results.items():
        assert_close(minibert.embed(result.model, "a b c"), shared, 0)
        assert minibert.evaluate(tmp_path / name, EXAMPLES[name]) == result.metrics
    with pytest.raises(MinibertError, match=r"folder inside it.*'classify', 'regress'"):
        minibert.predict(tmp_path, "a b")
    assert "heads.0.classifier.bias" not in tuned("tag", tmp_path).model.parameters


def test_multitask_refuses_bad_names_and_overwrites_nothing(model, tmp_path):
    entry = ("classify", "sample")
    minibert.save(model, tmp_path / "taken")
    for names, message in [
        (["a"], "two tasks or more"),
        (["a", "../b"], "cannot name"),
        (["a", "A"], "cannot name"),
        (["a", "checkpoint"], "cannot name"),
        (["a", "taken"], "already holds a model"),
    ]:
        with pytest.raises(MinibertError, match=message):
            minibert.multitask(dict.fromkeys(names, entry), model=model, output=tmp_path)


def test_soft_targets_are_a_scaled_divergence():
    student, teacher = np.log([[1.0, 1.0]]), np.log([[9.0, 1.0]])  # at 2: 1/2 1/2, and 3/4 1/4
    wanted = 4 * (0.75 * np.log(1.5) + 0.25 * np.log(0.5))
    assert_close(soft_target_loss(student, teacher, 2, 1)[0], wanted, 1e-12)
    assert matching_layers(2, 6) == [0, 3, 6] and matching_layers(0, 2) == [0]


@pytest.mark.parametrize("task", TASKS)
def test_each_tasks_distillation_has_the_right_gradient_and_is_zero_for_a_twin(task):
    objective, student = distillation(task)
    items = objective.prepared
    loss = partial(objective.loss, items=items, whole=items, keys=None)
    report = minibert.check_gradients(loss, student, samples=1)
    assert report, report
    objective.recipe = Recipe(2, 0, 1, 1, 1)
    assert abs(loss(objective.teacher)[0]) < 1e-6 < loss(student)[0]


def test_a_student_learns_from_the_teacher_without_labels():
    examples, settings = EXAMPLES["classify"][:2], Settings(steps=40, lr=1e-2, dropout=0)
    teacher = minibert.finetune("classify", examples, model=untrained(), settings=settings).model
    wrong = [replace(example, label="x") for example in examples]
    size = replace(CONFIG, layers=1, hidden_size=6, feed_forward_size=6)
    student, metrics, _ = minibert.distill(
        teacher, wrong, dev=examples, size=size, label_weight=0, settings=settings
    )
    assert metrics["accuracy"] == 1 and metrics["parameters"] < metrics["teacher_parameters"]
    assert not any("distillation" in name for name in student.parameters)


@pytest.mark.parametrize("architecture", ["bert", "albert", "gpt", "elmo", "modernbert"])
def test_the_default_student_is_every_second_layer(architecture):
    teacher = tuned("classify", small_relative(architecture), frozen=architecture == "elmo").model
    student = minibert.distill(teacher, "sample", settings=replace(BRIEF, lr=1e-30)).model
    assert student.config.layers == 1 and type(student) is type(teacher)
    for name, parameter in student.parameters.items():
        assert_close(parameter.value, teacher.parameters[name].value, 1e-20)


def test_distillation_refuses_what_cannot_work(model):
    teacher = tuned("classify", model).model
    for whose, options, message in [
        (model, {}, "must be fine-tuned"),
        (teacher, {"model": small_model({})}, "vocabulary is not the teacher's"),
        (teacher, {"model": model, "size": "tiny"}, "not both"),
        (teacher, {"temperature": 0}, "--temperature must be"),
        (teacher, {"hidden_weight": float("nan")}, "--hidden-weight must be"),
        (teacher, {"label_weight": 0, "soft_weight": 0}, "would learn nothing"),
        (tuned("classify", small_relative("word2vec")).model, {}, "too few layers"),
    ]:
        with pytest.raises(MinibertError, match=message):
            minibert.distill(whose, "sample", **options)
