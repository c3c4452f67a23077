"""What works on BERT must simply work on the others."""

import json
import sys

import numpy as np
import pytest

import minibert
from minibert import MinibertError, Settings
from minibert.architectures.architecture import body_shapes
from minibert.data.corpus import Corpus
from minibert.gradcheck.conformance import check_case
from minibert.gradcheck.model_cases import CONFIG, EXAMPLES, TOKENIZER, small_model
from minibert.gradcheck.relative_cases import distillation, objectives, relative_cases
from minibert.pretraining.pairs import IS_NEXT
from minibert.relatives.albert import SentenceOrder
from minibert.training.loop import loss_of_part, parts_of
from minibert.training.run_folder import RunFolder
from tests.helpers import ROOT, TASKS, assert_close, sample_tokenizer, small_relative, tuned

ARCHITECTURES = ["word2vec", "elmo", "gpt", "albert", "modernbert"]
ARCHITECTURES += ["glove", "fasttext", "t5", "xlnet", "mpnet"]
WITHOUT_ATTENTION = ["word2vec", "elmo", "glove", "fasttext"]
EACH = pytest.mark.parametrize("architecture", ARCHITECTURES)


def weights(model):
    return {name: parameter.value.tolist() for name, parameter in model.parameters.items()}


@pytest.mark.parametrize("architecture", [*ARCHITECTURES, "roberta"])
@pytest.mark.parametrize("task", TASKS)
def test_each_task_trains_saves_and_predicts(architecture, task, tmp_path):
    if architecture == "roberta":
        start = small_model({}, architecture="roberta")
    else:
        start = small_relative(architecture)
    examples, settings = EXAMPLES[task], Settings(steps=2, warmup=0)
    result = minibert.finetune(
        task, examples, dev=examples, model=start, output=tmp_path, settings=settings
    )
    loaded = minibert.load(tmp_path)
    assert type(loaded) is type(start) and loaded.config == start.config
    assert weights(loaded) == weights(result.model)
    assert minibert.evaluate(loaded, examples) == result.metrics
    lowest = next(iter(start.parameters))
    assert weights(loaded)[lowest] != weights(start)[lowest]


@EACH
def test_frozen_features_and_embeddings(architecture):
    start = small_relative(architecture)
    result, states = tuned("tag", start, frozen=True), start.config.layers + 1
    before, after = weights(start), weights(result.model)
    assert all(
        before[name] == after[name] for name in body_shapes(start.architecture, start.config)
    )
    assert len(set(result.metrics["layer_mix"])) == states
    texts = ["The ferry left at dawn.", "Snow."]
    vectors = minibert.embed(start, texts, layers=range(states))
    assert vectors.shape == (2, states * start.config.hidden_size)
    assert_close(minibert.embed(start, texts[1], layers=range(states)), vectors[1:], 1e-5)


@EACH
def test_attention_is_recorded_where_there_is_any(architecture):
    model, record = small_relative(architecture), []
    model.hidden_states(minibert.Batch.pack([model.tokenizer.encode("The ferry left.")]), record)
    assert len(record) == (0 if architecture in WITHOUT_ATTENTION else 2)
    assert all(np.triu(layer, 1).any() == (architecture != "gpt") for layer in record)
    if record:
        with minibert.look_inside("layer.1.weights") as inside:
            minibert.embed(model, "The ferry left.")
        assert_close(inside.values["layer.1.weights"], record[1], 1e-5)


def interrupted_then_resumed(run, monkeypatch):
    record = RunFolder.record

    def stop_at_three(self, **entry):
        if entry["step"] == 3:
            raise KeyboardInterrupt
        record(self, **entry)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(RunFolder, "record", stop_at_three)
        run("broken", save_every=2)
    return run("broken", resume=True)


@pytest.mark.parametrize("what", [*ARCHITECTURES, "distill", "multitask"])
def test_a_run_resumes_bit_for_bit(what, tmp_path, monkeypatch):
    gpt = small_relative("gpt")
    teacher = tuned("classify", gpt).model if what == "distill" else None

    def run(name, **changes):
        careful = {"gradual_unfreezing": True, "layer_decay": 0.5}
        settings = Settings(steps=5, batch_size=4, lr=1e-2, max_length=12, **careful, **changes)
        options = {"output": tmp_path / name, "settings": settings}
        if what == "distill":
            minibert.distill(teacher, "sample", size=CONFIG, **options)
        elif what == "multitask":
            minibert.multitask(
                {t: (t, "sample") for t in ("classify", "tag")}, model=gpt, **options
            )
        else:
            minibert.pretrain("sample", model=small_relative(what), **options)
        assert not (tmp_path / name / "checkpoint").exists()
        return weights(minibert.load(tmp_path / name))

    assert interrupted_then_resumed(run, monkeypatch) == run("whole")


def test_no_relatives_file_is_over_250_lines():
    files = list((ROOT / "minibert/relatives").glob("*.py"))
    assert files and not [f.name for f in files if len(f.read_bytes().splitlines()) > 250]


def test_the_parts_of_a_step_add_up_to_the_whole():
    def check(name, objective, model):
        items = objective.items(np.arange(len(objective)), np.random.default_rng(0))
        keys, results = minibert.dropout_keys(0, 0, len(items)), []
        for parts in 1, 2, len(items):
            model.parameters.flat.grad = 0
            loss = 0
            for part in parts_of(len(items), parts):
                share, backward = loss_of_part(model, objective, items, keys, part)
                backward(1.0)
                loss += share
            results.append(np.append(model.parameters.flat.grad, loss))
        assert np.abs(results[0][:-1]).max() > 1e-3, name
        assert_close(results[1:], [results[0]] * 2, 1e-5)

    for case in objectives():
        check(*case)
    for task in TASKS:
        check(task, *distillation(task))


@pytest.mark.parametrize("case", list(relative_cases()), ids=lambda case: case.name)
def test_the_cpu_backend_agrees(case):
    report = check_case(case, "cpu")
    assert report, report


@pytest.mark.parametrize("architecture", WITHOUT_ATTENTION)
def test_our_own_formats_carry_a_version(architecture, tmp_path):
    minibert.save(small_relative(architecture), tmp_path)
    stored = json.loads((tmp_path / "config.json").read_bytes())
    stored["minibert"]["format"] = 99
    (tmp_path / "config.json").write_bytes(json.dumps(stored).encode())
    with pytest.raises(MinibertError, match="newer minibert"):
        minibert.load(tmp_path)


def test_the_missing_library_is_named(tmp_path, monkeypatch):
    minibert.save(small_relative("gpt"), tmp_path)
    (tmp_path / "vocab.txt").unlink()
    (tmp_path / "tokenizer.json").write_bytes(b'{"model": {"vocab": {}, "merges": []}}')
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(MinibertError, match='pip install "tokenizers<1"'):
        minibert.load(tmp_path)


def test_albert_has_one_layer_however_deep_and_learns_sentence_order():
    def pretrained(layers):
        size = minibert.Config(hidden_size=12, layers=layers, heads=2, feed_forward_size=20)
        options = {"size": size, "vocab": sample_tokenizer(), "settings": Settings(steps=1)}
        return minibert.pretrain("sample", architecture="albert", quick_start=True, **options)

    shallow, deep = pretrained(1), pretrained(4)
    assert shallow.model.parameters.flat.shape == deep.model.parameters.flat.shape
    assert deep.model.parameters["embeddings.word_embeddings.weight"].shape[1] == 6
    assert "sentence_order_accuracy" in deep.metrics
    assert len(minibert.fill_mask(deep.model, "The [MASK] left.")[0]) == 5

    rng = np.random.default_rng(0)
    with Corpus([(0, "a b"), (0, "c"), (0, "d e")], TOKENIZER, room=9) as corpus:
        pairs = [SentenceOrder(corpus, np.arange(1), TOKENIZER).pair(0, rng) for _ in range(200)]
    for a, b, label in pairs:
        in_order = np.concatenate([a, b] if label == IS_NEXT else [b, a])
        assert TOKENIZER.decode(in_order) == "a b c d e"
    assert np.mean([label for *_, label in pairs]) == pytest.approx(0.5, abs=0.1)
