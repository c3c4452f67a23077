"""Several labels for a text, labels that mean none, tag schemes, and scores in other scripts."""

from dataclasses import replace

import numpy as np
import pytest

import minibert
from minibert import Example, MinibertError, Settings, ops
from minibert.data.tag_schemes import are_entity_tags
from minibert.gradcheck.model_cases import CONFIG, TOKENIZER, loss_case, small_model
from minibert.plots.results import label_scores
from minibert.workflows.distillation import Distillation, Recipe
from minibert.workflows.examples import hold_out
from minibert.workflows.finetune import Supervised, start_bias
from minibert.workflows.tasks.classify import Classify
from minibert.workflows.tasks.entities import entities
from minibert.workflows.tasks.qa import QuestionAnswering
from minibert.workflows.tasks.tag import Tag
from tests.helpers import assert_close

TOPICS = {"a b": ["x", "y"], "c": ["x"], "d e f": ["y", "z"], "g": []}
EXAMPLES = [Example(text, label=labels) for text, labels in TOPICS.items()]
BY_HEART = Settings(steps=150, lr=0.01, dropout=0)


def fresh():
    return minibert.Model.create(replace(CONFIG, hidden_size=16, layers=1), TOKENIZER)


def learned(labels, pair=None):
    examples = [Example("a", pair, label) for label in labels]
    task = Classify.for_examples(examples)
    return task, [example.label for example in task.check(examples)]


def test_sigmoid_cross_entropy_by_hand_and_at_the_extremes():
    logits = np.array([[0, np.log(3)], [1e4, -1e4]], np.float32)
    loss, backward = ops.sigmoid_cross_entropy(logits, np.array([[1, 0], [1, 1]]))
    assert loss == pytest.approx((np.log(2) + np.log(4) + 0 + 1e4) / 4)
    assert_close(backward(4.0), [[-0.5, 0.75], [0, -1]], 1e-6)
    with pytest.raises(ValueError, match="shape"):
        ops.sigmoid_cross_entropy(logits, np.ones(2))


def test_several_labels_are_learned_saved_and_drawn(tmp_path, monkeypatch):
    drawn = []
    monkeypatch.setattr("minibert.plots.save", lambda _, path: drawn.append(path.name))
    result = minibert.finetune(
        "classify", EXAMPLES, dev=EXAMPLES, model=fresh(), output=tmp_path, settings=BY_HEART
    )
    assert minibert.load(tmp_path).purpose.options["multi_label"] is True
    guesses = minibert.predict(tmp_path, list(TOPICS))
    assert [guess["labels"] for guess in guesses] == list(TOPICS.values())
    assert sum(guesses[0]["probabilities"].values()) > 1.5
    assert minibert.evaluate(tmp_path, EXAMPLES) == result.metrics and result.metrics["f1"] == 1
    assert "labels.png" in drawn


def test_a_probability_is_a_sigmoid_in_the_models_own_order():
    task = Classify(["z", "a", "m"], {"multi_label": True})
    guess = task.decode(Example(), [], [np.log([[3, 1 / 9, 1e30]])])
    assert guess["labels"] == ["z", "m"] and list(guess["probabilities"]) == ["z", "a", "m"]
    assert_close(list(guess["probabilities"].values()), [0.75, 0.1, 1], 1e-9)


def test_scores_of_several_labels_by_hand():
    task = Classify.for_examples(EXAMPLES)
    guesses = [{"labels": labels} for labels in (["x"], ["x"], ["y", "x"], [])]
    scores = task.score(task.check(EXAMPLES), guesses)
    (axes,) = label_scores(scores.pop("per_class")).axes
    assert [bar.get_width() for bar in axes.patches] == pytest.approx([0.8, 2 / 3, 0])
    assert scores == pytest.approx(
        {"accuracy": 0.5, "f1": (0.8 + 2 / 3) / 3, "majority_baseline": 0.25}
        | {"micro_precision": 0.75, "micro_recall": 0.6, "micro_f1": 2 / 3}
    )


@pytest.mark.parametrize("taught", [False, True])
def test_the_gradient_of_several_labels(taught):
    task = Classify.for_examples(EXAMPLES)
    items = [item for e in task.check(EXAMPLES) for item in task.prepare(e, TOKENIZER, 12)]
    model, teacher = (small_model(task.head_shapes(CONFIG), seed) for seed in (0, 1))
    distillation = Distillation(task, items, teacher, Recipe(2, 0, 1, 0, 0))
    _, loss, args = loss_case("", distillation if taught else Supervised(task, items), model, 0)
    assert minibert.check_gradients(loss, *args, samples=2)


@pytest.mark.parametrize("workflow", ["finetune", "distill", "multitask"])
def test_several_labels_are_exact_under_accumulation(workflow):
    start = small_model({})
    teacher = minibert.finetune("classify", EXAMPLES, model=start, settings=Settings(steps=1)).model

    def losses(accumulate):
        options = {"model": start, "settings": Settings(steps=3, lr=0.01, accumulate=accumulate)}
        if workflow == "multitask":
            other = "regress", [Example("a", label=1)]
            result = minibert.multitask({"a": ("classify", EXAMPLES), "b": other}, **options)["a"]
        else:
            first = "classify" if workflow == "finetune" else teacher
            result = getattr(minibert, workflow)(first, EXAMPLES, **options)
        assert result.model.purpose.options["multi_label"]
        return [[entry["loss"], entry["grad_norm"]] for entry in result.history]

    assert_close(losses(3), losses(1), 1e-4)


@pytest.mark.parametrize(
    ("labels", "wanted"),
    [
        ([["x"], ["y"]], ["x", "y"]),
        ([["x"], []], [["x"], []]),
        ([["Y", "y", "x"], ["y"]], [["x", "y"], ["y"]]),
        ([[0, 1, 1], np.array([1.0, 0, 0])], [["1", "2"], ["0"]]),
        ([{"x": 1, "y": True}, {"x": 0, "y": 1}], [["x", "y"], ["y"]]),
        (["x", "y", "y; x"], [["x"], ["y"], ["x", "y"]]),
        (["x", "y", "y#x"], [["x"], ["y"], ["x", "y"]]),
        (["[x, y]", "[y]"], [["x", "y"], ["y"]]),
        (["[x]", "[y]"], ["[x]", "[y]"]),
        (["Arts, Culture", "Arts", "Sport"], ["Arts, Culture", "Arts", "Sport"]),
        (["1", "1,5", "5"], ["1", "1,5", "5"]),
        (["100", "100,000", "100.0"], ["100", "100,000", "100"]),
        (["0.000", "1.000"], ["0", "1"]),
    ],
)
def test_ways_to_give_labels(labels, wanted):
    assert learned(labels)[1] == wanted


def test_a_model_of_one_label_refuses_several():
    with pytest.raises(MinibertError, match="has 2 labels"):
        Classify(["x", "y"]).check(EXAMPLES[:1])
    with pytest.raises(MinibertError, match="spans"):
        learned([[[0, 1, "x"]], []])


def test_a_new_head_starts_at_each_labels_share_and_a_trained_one_is_kept():
    task = Classify.for_examples(EXAMPLES)
    model = minibert.Model.create(CONFIG, TOKENIZER, task.head_shapes(CONFIG))
    for examples in EXAMPLES, EXAMPLES[:1]:
        start_bias(model, task, examples)
        assert_close(model.parameters["classifier.bias"].value, np.log([1, 1, 2 / 4]), 1e-6)


def test_rare_sets_of_labels_are_held_out_too():
    examples = [Example(str(i), label=[str(i % 10), str(i // 10)]) for i in range(100)]
    assert len(hold_out(Classify(), examples, 0)[1]) == 10


@pytest.mark.parametrize(
    ("real", "mark", "count", "pair", "kept"),
    [
        (["yes", "no"], "-", 1, None, False),
        ([0, 1, 2], -1, 6, "b", False),
        ([0, 1], -1, 1, "b", False),
        ([0, 1], -1, 1, None, True),
        ([0, 1, 2], -1, 20, None, True),
        (["+", "0"], "-", 1, None, True),
    ],
)
def test_a_mark_for_no_label_is_no_class(capsys, real, mark, count, pair, kept):
    task, labels = learned(real * 20 + [mark] * count, pair)
    assert (str(mark) in task.labels) == kept and len(labels) == len(real) * 20 + count * kept
    assert (f"Leaving out {count} example(s) with {mark} " in capsys.readouterr().err) != kept


def test_numbered_labels_are_shown_by_number_and_the_head_keeps_its_order():
    task, labels = learned(["10 km", "2 km", "-1 km", "-2 km"])
    assert task.labels == ("-1 km", "-2 km", "10 km", "2 km")
    guess = task.decode(Example(), [], [np.log([[0.1, 0.2, 0.3, 0.4]])])
    assert list(guess["probabilities"]) == ["-2 km", "-1 km", "2 km", "10 km"]
    assert_close(list(guess["probabilities"].values()), [0.2, 0.1, 0.4, 0.3], 1e-9)
    scores = task.score([Example(label=label) for label in labels], [guess] * 4)
    assert list(scores["per_class"]) == list(guess["probabilities"])


def test_scoring_keeps_no_probabilities(monkeypatch):
    model = minibert.finetune("classify", EXAMPLES, model=fresh(), settings=Settings(steps=1)).model
    monkeypatch.setattr(Classify, "score", lambda _, examples, guesses: {"keys": [*guesses[0]]})
    assert minibert.evaluate(model, EXAMPLES)["keys"] == ["labels"]


@pytest.mark.parametrize("labels", [[300, 900, 4000], [1e-4, 3e-4, 9e-4]])
def test_numbers_far_from_one_are_learned(labels):
    examples = [Example(text, label=label) for text, label in zip(TOPICS, labels)]
    model = minibert.finetune("regress", examples, model=fresh(), settings=BY_HEART).model
    scores = [guess["score"] for guess in minibert.predict(model, examples)]
    assert_close(scores, labels, 0.05 * max(labels))


def test_text_that_the_model_cannot_spell_gets_a_warning(capsys):
    minibert.embed(fresh(), "a b c d e ?")
    assert "[UNK]" not in capsys.readouterr().err
    minibert.embed(fresh(), "a 面包香")
    assert "75% of the tokens of the texts are [UNK]" in capsys.readouterr().err


SCHEMES = {
    "IOB2": "B-ab I-ab I-ab O B-cd",
    "IOB1": "I-ab I-ab I-ab O I-cd",
    "IOE2": "I-ab I-ab E-ab O E-cd",
    "IOBES": "B-ab I-ab E-ab O S-cd",
    "BILOU": "B-ab I-ab L-ab O U-cd",
    "BMES": "B-ab M-ab E-ab O S-cd",
    "underscores": "B_ab I_ab I_ab O B_cd",
    "suffixes": "ab-B ab-I ab-I O cd-B",
    "lower case": "b-ab i-ab i-ab o b-cd",
    "types alone": "ab ab ab O cd",
    "special tokens": "B-ab I-ab I-ab [SEP] B-cd",
}


@pytest.mark.parametrize("scheme", SCHEMES)
def test_every_scheme_marks_the_same_entities(scheme):
    data = [Example("a b c d e", label=SCHEMES[scheme])]
    assert entities(SCHEMES[scheme].split()) == [("ab", 0, 3), ("cd", 4, 5)]
    own = Tag.for_examples(data)
    assert {*own.check(data)[0].label} == {*own.labels}
    for task in own, Tag(SCHEMES["IOB2"].split()):
        guess = ["B-ab", "I-ab", "I-ab", "B-cd", "I-cd"]
        assert task.score(task.check(data), [{"tags": guess}])["f1"] == 0.5


@pytest.mark.parametrize("tags", ["NOUN VERB X", "N V O ,", "0 1 2", "S E M", "X", "B-a I-a 0"])
def test_tags_that_mark_no_entities(tags):
    assert not are_entity_tags(tags.split())


def test_a_model_may_have_labels_for_special_tokens():
    task, example = Tag(["O", "B-x", "X", "[CLS]"]), Example(words=["a", "b"], label=["B-x", "O"])
    guess = task.decode(example, task.prepare(example, TOKENIZER, 9), [np.eye(4)[[3, 1, 2, 0]]])
    assert [entity["text"] for entity in guess["entities"]] == ["a"]
    assert task.score(task.check([example]), [guess])["f1"] == 1


@pytest.mark.parametrize(
    ("tags", "said"),
    [("1 2 0", "numbers"), ("B-x I-x 0", "'0' fit"), ("B-X B-x B-x", "'B-X' as 'B-x'")],
)
def test_doubtful_tags_get_a_warning(capsys, tags, said):
    Tag.for_examples([Example("a b c", label=tags)])
    assert said in capsys.readouterr().err


@pytest.mark.parametrize(
    ("answer", "guess", "scores"),
    [
        ("《红色灯塔》", "红色灯塔。", [1, 1]),
        ("1871年建成", "1871年", [0, 2 / 3]),
        ("12", "12。", [1, 1]),
    ],
)
def test_chinese_answers_are_scored_by_character(answer, guess, scores):
    found = QuestionAnswering().score([Example("什么", label=[(answer, 0)])], [{"answer": guess}])
    assert list(found.values()) == pytest.approx(scores)
