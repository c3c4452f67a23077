"""--class-weights balanced."""

import pytest

import minibert
from minibert import Example, MinibertError, Settings
from minibert.gradcheck.model_cases import small_model
from tests.helpers import assert_close

COMMON, RARE = ["a b", "c", "d e f"], "g h"


@pytest.mark.parametrize("task", ["classify", "tag"])
@pytest.mark.parametrize("parts", [1, 3])
def test_it_is_the_same_as_repeating_the_rare_class(task, parts):
    def example(text, label):
        return (
            Example(text, label=label)
            if task == "classify"
            else Example(words=[text[0]], label=[label])
        )

    def weights(copies, **options):
        examples = [*(example(text, "x") for text in COMMON), *[example(RARE, "y")] * copies]
        settings = Settings(steps=3, lr=1e-2, dropout=0, accumulate=parts)
        result = minibert.finetune(
            task, examples, model=small_model({}), settings=settings, **options
        )
        return [
            *result.model.parameters["classifier.weight"].value.ravel(),
            result.history[-1]["loss"],
        ]

    assert_close(weights(1, class_weights="balanced"), weights(3), 1e-5)
    assert abs(weights(1)[-1] - weights(3)[-1]) > 1e-3


def test_it_is_refused_where_it_has_no_meaning(model):
    several = [Example("a", label=["x", "y"]), Example("b", label=["x"])]
    for task, data, kind, message in [
        ("classify", "sample", "even", "must be balanced"),
        ("regress", "sample", "balanced", "is for tag, and for classify"),
        ("classify", several, "balanced", "one label a text"),
    ]:
        with pytest.raises(MinibertError, match=message):
            minibert.finetune(task, data, model=model, class_weights=kind)
