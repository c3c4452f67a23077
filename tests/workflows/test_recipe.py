"""`--recipe`, and the held-out loss by which recipes are compared."""

import json
from dataclasses import replace

import numpy as np
import pytest

import minibert
from minibert import MinibertError, Settings
from minibert.architectures.masked_lm import MaskedLM
from minibert.cli import main
from minibert.data.corpus import Corpus
from minibert.training import loop
from minibert.workflows.recipes import LAPTOP
from tests.helpers import assert_close, sample_tokenizer

pytestmark = pytest.mark.usefixtures("no_figures")


class Stop(Exception):
    pass


@pytest.fixture
def begun(monkeypatch, tmp_path):
    """The model, the objective and the settings with which a command would start to train."""

    def stop(*given, **_):
        raise Stop(*given[:3])

    def begin(flags):
        monkeypatch.setattr(loop, "train", stop)
        with pytest.raises(Stop) as stopped:
            main(["pretrain", "sample", "--output", str(tmp_path / "out"), *flags.split()])
        return stopped.value.args

    return begin


def test_the_papers_recipe_is_the_default(begun):
    for flags in "", "--recipe paper":
        model, objective, settings = begun(flags)
        assert (model.architecture.name, model.config.hidden_size) == ("BERT", 128)
        assert objective.options == (0.15, False, True, (0.8, 0.1), None)
        assert settings == Settings(lr=1e-3, max_length=128)


def test_the_laptops_model_has_at_most_two_million_parameters():
    architecture = minibert.Architecture.named(LAPTOP.architecture)
    config = LAPTOP.config_for(architecture, replace(LAPTOP.size, vocab_size=4096))
    head = architecture.pretraining.head_shapes(config)
    model = minibert.Model.create(config, sample_tokenizer(), head, architecture=architecture)
    assert 1e6 < model.parameters.flat.value.size <= 2e6


def test_a_typed_flag_wins_even_if_it_is_the_usual_default(begun):
    model, objective, settings = begun("--recipe laptop")
    assert (model.architecture.name, model.config.window) == ("ModernBERT", LAPTOP.config["window"])
    assert (objective.options.mask_rate, objective.options.paired) == (LAPTOP.mask_rate, False)
    assert LAPTOP.settings.items() <= vars(settings).items() and settings.optimizer == "muon"
    assert 0 < settings.tokens < 100_000  # the sample is too short for the recipe's millions

    typed = "--optimizer adamw --warmup 0.1 --beta2 0.999 --weight-decay 0.01 --batch-size 32"
    typed += " --dropout 0.1 --lr 1e-3 --epochs 3 --mask-rate 0.15 --next-sentence --size tiny"
    model, objective, settings = begun(f"--recipe laptop {typed} --vocab-size 200")
    assert settings == Settings(epochs=3, lr=1e-3, dropout=0.1, max_length=128)
    assert objective.options[:3] == (0.15, False, True)
    assert (model.config.hidden_size, model.config.layers, len(model.tokenizer)) == (128, 2, 200)
    assert begun("--recipe laptop --architecture gpt")[0].architecture.name == "GPT"


def test_in_python_too_a_given_default_wins(monkeypatch):
    seen = []

    def note(model, objective, settings, *_, **__):
        seen.append((objective.options.mask_rate, settings.optimizer))

    monkeypatch.setattr(loop, "train", note)
    minibert.pretrain("sample", recipe="laptop", settings=replace(Settings(), seed=1))
    minibert.pretrain(
        "sample", recipe="laptop", mask_rate=0.15, settings=Settings(optimizer="adamw")
    )
    assert seen == [(LAPTOP.mask_rate, "muon"), (0.15, "adamw")]
    assert json.dumps([Settings().batch_size, Settings().warmup]) == "[32, 0.1]"


def test_a_model_that_goes_on_keeps_its_weights_and_a_gentle_rate(begun, folder, model):
    started, _, settings = begun(f"--recipe laptop --model {folder}")
    assert settings.lr == 3e-4
    for name, parameter in started.parameters.items():
        assert_close(parameter.value, model.parameters[name].value, 0)


def test_a_laptop_model_and_all_that_comes_of_it_are_tuned_at_their_own_rate(monkeypatch, tmp_path):
    rates = []
    monkeypatch.setattr(loop, "train", lambda *given, **_: rates.append(given[2].lr))
    minibert.pretrain("sample", recipe="laptop", output=tmp_path / "new")
    adapted = minibert.pretrain("sample", model=tmp_path / "new").model
    minibert.finetune("classify", "sample", model=adapted, output=tmp_path / "tuned")
    student = minibert.distill(tmp_path / "tuned", "sample").model
    tasks = {"tags": ("tag", "sample"), "classes": ("classify", "sample")}
    minibert.multitask(tasks, model=student, output=tmp_path / "both")
    minibert.finetune("classify", "sample", model=tmp_path / "both/tags")
    assert rates == [8e-3] + [1e-3] * 5

    new_student = minibert.distill(tmp_path / "tuned", "sample", size="tiny").model
    minibert.finetune("classify", "sample", model=new_student)
    assert rates[-2:] == [3e-4] * 2


def test_another_recipe_is_refused():
    with pytest.raises(MinibertError, match="no recipe 'fast'; choose one of 'paper', 'laptop'"):
        minibert.pretrain("sample", recipe="fast")


@pytest.mark.parametrize("pairs", [False, True])
def test_the_laptop_recipe_learns_from_neighbours_and_its_model_reopens(tmp_path, pairs):
    """Each word is followed by the next of the alphabet, so a neighbour gives it away."""
    rng, letters = np.random.default_rng(0), "abcdefghijklmnopqrst" * 2
    lines = (" ".join(letters[start : start + 12]) for start in rng.integers(20, size=400))
    (tmp_path / "text").write_text("\n\n".join(lines), encoding="utf-8")
    size = minibert.Config(hidden_size=32, layers=2, heads=2, feed_forward_size=48)
    options = {"size": size, "next_sentence": pairs, "settings": Settings(steps=90, batch_size=16)}
    result = minibert.pretrain(
        tmp_path / "text", recipe="laptop", output=tmp_path / "out", **options
    )
    assert result.metrics["masked_loss"] < result.metrics["unigram_loss"] - 1.5
    assert ("next_sentence_accuracy" in result.metrics) == pairs
    assert minibert.fill_mask(tmp_path / "out", "c d e [MASK] g h i")[0][0]["token"] == "f"


def test_masked_loss_hides_every_chosen_token_in_texts_of_at_most_128(model, monkeypatch):
    config, seen = replace(model.config, positions=512), []
    model = minibert.Model.create(config, model.tokenizer, MaskedLM.head_shapes(config))
    with model.parameters["cls.predictions.transform.LayerNorm.weight"].edit() as gain:
        gain[:] = 0  # so that the logits are the bias
    the = model.tokenizer.encode("the").ids[1]
    with model.parameters["cls.predictions.bias"].edit() as bias:
        bias[the] = 2
    encode = model.encode
    monkeypatch.setattr(model, "encode", lambda batch: seen.append(batch) or encode(batch))
    with Corpus([(0, "the " * 300), (1, "the " * 40)], model.tokenizer, room=510) as corpus:
        loss = MaskedLM(corpus, np.arange(2), model.tokenizer).masked_loss(model)
    assert_close(loss, np.log(np.exp(2) + len(model.tokenizer) - 1) - 2, 1e-5)
    (batch,) = seen
    assert sorted(batch.lengths) == [42, 102, 102, 102]
    assert (batch.ids == model.tokenizer.mask_id).sum() == 51 == 340 - (batch.ids == the).sum()
