"""Integrated gradients, occlusion, and their pictures."""

import numpy as np
import pytest

import minibert
from minibert import Example, MinibertError, Settings, plots
from minibert.tasks.attribution import integrated_gradients, occlusion
from minibert.views import buffers_of
from minibert.workflows.tasks.task import infer
from tests.helpers import assert_close, small_relative, tuned

TEXT = "The ferry left at dawn."


def logits_of(model, ids):
    encoding = minibert.Encoding([], list(ids), [0] * len(ids), [])
    return infer(minibert.Task.of(model), model, [minibert.Item([encoding])])[0][0]


def test_a_product_is_shared_equally_and_occlusion_gives_each_factor_all_of_it():
    def score(x):  # x0 x1 + x2^3
        a, b, c = x[:, :, 0].T
        return a * b + c**3, lambda d: (d * np.stack([b, a, 3 * c**2])).T[:, :, None]

    x = np.array([[2.0], [3.0], [-1.0]])
    assert_close(integrated_gradients(score, x, 0 * x, steps=3, at_once=2), [3, 3, -1], 1e-12)
    assert_close(occlusion(score, x, 0 * x, at_once=2), [6, 6, -1], 1e-12)


@pytest.mark.parametrize(
    "architecture", ["bert", "gpt", "t5", "xlnet", "elmo", "fasttext", "albert"]
)
@pytest.mark.parametrize("frozen", [False, True])
def test_the_scores_add_up_to_the_change_in_the_logit(architecture, frozen):
    model = tuned("classify", small_relative(architecture), frozen=frozen).model
    buffers_of(model.parameters.flat).grads = None
    found, ids = minibert.explain(model, TEXT), model.tokenizer.encode(TEXT).ids
    assert found["label"] == minibert.predict(model, TEXT)[0]["label"]
    blank = [ids[0], *[model.tokenizer.pad_id] * (len(ids) - 2), ids[-1]]
    change = (logits_of(model, ids) - logits_of(model, blank))[
        model.purpose.labels.index(found["label"])
    ]
    assert_close(found["change"], change, 1e-5)
    assert_close(sum(found["scores"]) / change, 1, 0.01)
    assert found["error"] < 0.01 and len(found["scores"]) == len(found["tokens"]) == len(ids)
    assert buffers_of(model.parameters.flat).grads is None


def test_occlusion_blanks_each_token_in_turn_for_any_label():
    model = tuned("classify", small_relative("bert")).model
    ids = np.array(model.tokenizer.encode(TEXT).ids)
    for output, label in enumerate(model.purpose.labels):
        found = minibert.explain(model, TEXT, method="occlusion", label=label)
        versions = (np.where(np.arange(len(ids)) == i, 0, ids) for i in range(1, len(ids) - 1))
        falls = [(logits_of(model, ids) - logits_of(model, x))[output] for x in versions]
        assert_close(found["scores"], [0, *falls, 0], 1e-5)


def test_a_regression_is_explained_in_its_own_units_and_too_few_steps_are_reported(capsys):
    rents = [Example("The ferry", label=900), Example("Snow", label=2400)]
    model = minibert.finetune(
        "regress", rents, model=small_relative("bert"), settings=Settings(steps=1)
    ).model
    found = minibert.explain(model, "Snow", steps=1)
    blank = "[PAD] " * (len(found["tokens"]) - 2)
    wanted = np.subtract(*(guess["score"] for guess in minibert.predict(model, ["Snow", blank])))
    assert_close(found["change"] / wanted, 1, 1e-3)
    assert_close(found["error"], abs(sum(found["scores"]) / wanted - 1), 1e-3)
    assert found["label"] is None and "try more --steps" in capsys.readouterr().err


def test_a_users_text_stays_text_in_the_page_and_the_picture(tmp_path):
    tokens = ["<script>alert(1)</script>", "$x^$", "\x1b[2J", "plain"] * 9
    found = {"tokens": tokens, "scores": [1, -0.5, 0, 0.01] * 9, "label": "<b>"}
    page = plots.shaded_page(found).html
    assert "<script" not in page and "<b>" not in page and "\x1b" not in page
    assert page.count("#0072B2a6") == page.count("#D55E0053") == 9
    plots.save(figure := plots.shaded_text(found), tmp_path / "shaded.png")
    assert [text.get_text() for text in figure.axes[0].texts][2:5] == ["$x^$", "-0.5", "\\x1b[2J"]
    with pytest.raises(MinibertError, match="finite score"):
        plots.shaded_page(found | {"scores": [np.nan] * 36})


def test_what_makes_no_sense_is_refused(model):
    classifier = tuned("classify", small_relative("bert")).model
    for which, text, options, message in [
        (model, TEXT, {}, "not been fine-tuned"),
        (tuned("tag", small_relative("bert")).model, TEXT, {}, "this model is for tag"),
        (classifier, " ", {}, "is empty"),
        (classifier, TEXT, {"label": "odd"}, "no label 'odd'"),
        (classifier, TEXT, {"method": "lime"}, "--method"),
        (classifier, TEXT, {"steps": 0}, "--steps"),
    ]:
        with pytest.raises(MinibertError, match=message):
            minibert.explain(which, text, **options)
