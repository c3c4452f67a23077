"""What people pass from Python: NumPy's types work, and a wrong kind of thing gets a sentence."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import minibert
from minibert import Example, MinibertError, Settings
from minibert.gradcheck.model_cases import CONFIG, TOKENIZER
from minibert.workflows.examples import hold_out
from minibert.workflows.tasks.classify import Classify

TWO = [Example("a", label="x"), Example("b", label="y")]


def tune(task, examples):
    model = minibert.Model.create(CONFIG, TOKENIZER)
    return minibert.finetune(task, examples, model=model, settings=Settings(steps=1))


@pytest.fixture(scope="module")
def result():
    return tune("classify", TWO)


def test_numpy_layers(result):
    for given, plain in (np.array([-1, -2]), [-1, -2]), (np.int64(0), [0]):
        wanted = minibert.embed(result.model, "a b", layers=plain)
        assert np.array_equal(minibert.embed(result.model, "a b", layers=given), wanted)


def test_numpy_words_and_tags():
    example = Example(words=np.array(["a", "b"]), label=np.array([0, 1]))
    assert tune("tag", [example]).model.purpose.labels == ("0", "1")


@pytest.mark.parametrize("label", [float("nan"), np.float32("nan"), ["x", np.nan]])
def test_a_missing_label_is_no_class(label):
    with pytest.raises(MinibertError, match="Input 3 has a missing value"):
        tune("classify", [*TWO, Example("c", label=label)])


@pytest.mark.parametrize(
    ("texts", "said"),
    [
        ({"text": "a"}, "give one column"),
        (SimpleNamespace(columns=["text"]), "give one column"),
        (Path("a.txt"), "predict_file"),
        ([Example(np.nan)], "no string"),
    ],
)
def test_what_is_no_text(result, texts, said):
    for use in minibert.predict, minibert.embed:
        with pytest.raises(MinibertError, match=said):
            use(result.model, texts)


def test_a_files_name_as_a_text_gets_a_warning(result, capsys):
    minibert.predict(result.model, "a.txt")
    assert "predict_file" not in capsys.readouterr().err
    minibert.predict(result.model, __file__)
    assert "predict_file" in capsys.readouterr().err


def test_a_result_for_a_model_and_a_dict_for_settings(result):
    with pytest.raises(MinibertError, match=r"give its \.model"):
        minibert.predict(result, "a")
    for train, *args in [
        (minibert.finetune, "classify", TWO),
        (minibert.distill, result.model, TWO),
        (minibert.pretrain, "sample"),
        (minibert.multitask, {}),
    ]:
        with pytest.raises(MinibertError, match=r"give a minibert\.Settings"):
            train(*args, settings={"steps": 1})


def test_repeated_texts_are_named_as_why_few_are_held_out(capsys):
    examples = [Example("abc"[i % 3], label="x") for i in range(60)]
    assert hold_out(Classify(), examples, 0) == (examples, [])
    assert "only 3 different texts" in capsys.readouterr().err
