import csv
import json
from collections import Counter

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import minibert
from minibert import Example, MinibertError, Settings
from minibert.gradcheck.model_cases import TOKENIZER
from minibert.tasks.qa import best_span
from minibert.workflows.examples import hold_out
from minibert.workflows.tasks.classify import Classify
from minibert.workflows.tasks.entities import to_iob2
from minibert.workflows.tasks.qa import QuestionAnswering
from minibert.workflows.tasks.tag import Tag
from tests.helpers import TASKS, assert_close, items_for, tuned

HEADLINES = dict(zip(TASKS, ["accuracy", "spearman", "f1", "exact_match", "accuracy"]))


@pytest.mark.parametrize("task", TASKS)
def test_each_task_learns_its_sample_and_reloads(task, model, tmp_path):
    settings = Settings(steps=200, batch_size=8, lr=5e-3, dropout=0)
    with minibert.use("cpu"):
        result = minibert.finetune(
            task, "sample", dev="sample", model=model, output=tmp_path, settings=settings
        )
        assert minibert.evaluate(tmp_path, "sample") == result.metrics
        assert minibert.evaluate(tmp_path, "sample", split="train")[HEADLINES[task]] > 0.85


@pytest.mark.parametrize("task", TASKS)
def test_an_examples_loss_does_not_depend_on_its_batch(task, model):
    model = tuned(task, model).model
    task, items = items_for(model)
    apart = sum(task.training_loss(model, [item], items)[0] for item in items)
    assert_close(apart, task.training_loss(model, items)[0], 1e-5)


def test_a_frozen_encoder_stays_and_the_mix_learns(model, tmp_path):
    result = tuned("tag", model, steps=10, frozen=True, output=tmp_path)
    for name, parameter in result.model.parameters.items():
        if name.startswith(("encoder", "embeddings")):
            assert (parameter.value == model.parameters[name].value).all()
    mix = result.metrics.pop("layer_mix")
    assert len(mix) == 3 and np.ptp(mix) > 1e-4
    assert minibert.evaluate(tmp_path, "sample") == result.metrics


def test_a_head_for_other_labels_starts_afresh(model):
    first = tuned("classify", model, steps=20).model
    still = Settings(steps=1, warmup=1)
    for labels, kept in (["positive", "negative"], True), (["cat", "dog"], False):
        examples = [Example("a", label=label) for label in labels]
        second = minibert.finetune("classify", examples, model=first, settings=still).model
        a, b = (m.parameters["classifier.weight"].value for m in (first, second))
        assert (a == b).all() == kept


def test_unknown_labels_and_cut_rows_are_reported(model, capsys):
    examples = [Example("a " * 200, label="x"), Example("b", label="y")]
    with pytest.raises(MinibertError, match="Input 1 has the unknown label 'z'"):
        minibert.finetune("classify", examples, dev=[Example("a", label="z")], model=model)
    minibert.finetune("classify", examples, model=model)
    assert "1 of 2 training examples were too long" in capsys.readouterr().err


def test_spellings_of_one_label_are_merged():
    examples = [Example(label=label) for label in ("good", "good", "Good.", "1", "1.0", " 1")]
    task = Classify.for_examples(examples)
    assert [e.label for e in task.check(examples)] == ["good"] * 3 + ["1"] * 3


def test_a_model_of_single_texts_ignores_a_pair_and_says_so(model, capsys):
    model = tuned("classify", model).model
    assert minibert.predict(model, [("fog", "web")]) == minibert.predict(model, "fog")
    assert "ignoring pairs" in capsys.readouterr().err


def test_a_stratified_tenth_is_held_out_unless_there_are_too_few():
    examples = [Example(str(i), label="ab"[i < 40]) for i in range(200)]
    train, dev = hold_out(Classify(), examples, 0)
    assert Counter(e.label for e in dev) == {"a": 16, "b": 4}
    assert sorted(e.text for e in train + dev) == sorted(e.text for e in examples)
    assert hold_out(Classify(), examples[:20], 0) == (examples[:20], [])


@given(
    st.lists(st.sampled_from(["a", "bab", "\u200b", "c" + "a" * 20]), min_size=1, max_size=30),
    st.integers(5, 16),
)
def test_every_word_is_tagged_once_at_its_first_piece(words, max_length):
    example = Example(words=words, label=[str(i) for i in range(len(words))])
    items = Tag().prepare(example, TOKENIZER, max_length)
    assert [tag for item in items for tag in item.target.tags] == example.label
    firsts = [item.encodings[0].tokens[row] for item in items for row in item.target.rows]
    assert firsts == [word[0].replace("\u200b", "[UNK]") for word in words]
    assert all(len(item.encodings[0].ids) <= max_length for item in items)


def test_entities_come_with_character_spans():
    task, example = Tag(["O", "B-x", "I-x"]), Example("a  Cab d, e")
    items = task.prepare(example, TOKENIZER, 20)
    logits = np.eye(3)[[0, 0, 1, 0, 0, 2, 0, 0, 0]]
    entity = {"text": "Cab d", "type": "x", "start": 3, "end": 8}
    assert task.decode(example, items, [logits])["entities"] == [entity]


def test_iob1_and_iobes_become_iob2():
    wanted = ["B-a", "I-a", "B-a", "O", "B-b"]
    assert to_iob2(["I-a", "I-a", "B-a", "O", "I-b"]) == wanted
    assert to_iob2(["B-a", "E-a", "S-a", "O", "S-b"]) == wanted


@given(st.integers(1, 400), st.integers(0, 399), st.integers(8, 300))
def test_windows_cover_every_token_and_point_at_the_answer(length, at, max_length):
    at %= length
    passage = " ".join("b" if i == at else "a" for i in range(length))
    items = QuestionAnswering().prepare(
        Example("c d", passage, [("b", 2 * at)]), TOKENIZER, max_length
    )
    seen = {offset for item in items for offset in item.encodings[0].offsets[4:-1]}
    assert len(seen) == length
    for item in items:
        tokens = item.encodings[0].tokens
        assert len(tokens) <= max_length
        assert item.target == (tokens.index("b") if "b" in tokens else 0,) * 2


def test_the_best_span_runs_forwards_and_is_short():
    starts, ends = np.zeros((2, 50))
    starts[10], ends[[5, 39, 40]] = 9, [8, 2, 7]
    assert best_span(starts, ends) == (11, (10, 39))


def test_the_no_answer_threshold(model):
    model, asked = tuned("qa", model).model, [("Who?", "The miller did.")]
    assert minibert.predict(model, asked, no_answer_threshold=-1e3)[0]["answer"] in asked[0][1]
    assert minibert.predict(model, asked, no_answer_threshold=-1e3)[0]["answer"]
    assert minibert.predict(model, asked, no_answer_threshold=1e3)[0]["answer"] == ""


def test_squads_scores_by_hand():
    golds = [[("The oak logs.", 0)], [("clay", 0), ("big clay jars", 0)], [], []]
    guesses = [{"answer": text} for text in ("oak logs", "clay jars", "", "x")]
    scores = QuestionAnswering().score([Example(label=gold) for gold in golds], guesses)
    assert scores == pytest.approx({"exact_match": 0.5, "f1": 2.8 / 4, "no_answer_baseline": 0.5})


def test_predictions_keep_the_users_columns_as_text(model, tmp_path):
    model = tuned("classify", model).model
    (tmp_path / "in.csv").write_bytes(b"id,text,predicted_label\n-7,=1+1,@x\n")
    for name in "out.csv", "out.xlsx":
        minibert.predict_file(model, tmp_path / "in.csv", tmp_path / name)
    (row,) = csv.DictReader((tmp_path / "out.csv").read_text(encoding="utf-8-sig").splitlines())
    assert list(row.values())[:4] == [
        "-7",
        "'=1+1",
        "'@x",
        minibert.predict(model, "=1+1")[0]["label"],
    ]
    cell = openpyxl.load_workbook(tmp_path / "out.xlsx").active["B2"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")
    with pytest.raises(MinibertError, match="already exists"):
        minibert.predict_file(model, tmp_path / "in.csv", tmp_path / "in.csv")


@pytest.mark.parametrize("labels", [(300, 900, 4100), (1990, 2005, 2020), (1e-4, 3e-4, 8e-4)])
def test_regression_learns_numbers_of_any_size_and_stores_them_unscaled(
    labels, model, tmp_path, no_figures
):
    texts = ["a shed", "the old mill", "a house on the lake"]
    data = [Example(text, label=label) for text, label in zip(texts, labels)]
    settings = Settings(steps=120, lr=5e-3, dropout=0)
    result = minibert.finetune("regress", data, model=model, output=tmp_path, settings=settings)
    guesses = minibert.predict(result.model, texts)
    assert_close([guess["score"] for guess in guesses], labels, 0.05 * np.ptp(labels))
    assert minibert.predict(tmp_path, texts) == guesses

    data[0] = Example(texts[0], label=-100 * labels[0])  # another scale, and the same head
    again = minibert.finetune("regress", data, model=tmp_path, settings=Settings(steps=1, lr=1e-30))
    assert again.model.purpose.options != result.model.purpose.options
    assert minibert.predict(again.model, texts) == guesses

    config = json.loads((tmp_path / "config.json").read_bytes())
    del config["minibert"]  # as another library sees it
    (tmp_path / "config.json").write_text(json.dumps(config), encoding="utf-8")
    assert minibert.predict(tmp_path, texts) == guesses
