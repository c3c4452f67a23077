"""The relatives on the cuda backend, as executed PTX (pytest -m ptx) or on a GPU (-m gpu)."""

from dataclasses import replace

import pytest

import minibert
from minibert.gradcheck.model_cases import CONFIG, EXAMPLES, TOKENIZER, small_model
from tests.helpers import assert_close

pytestmark = pytest.mark.usefixtures("device")
SETTINGS = minibert.Settings(
    steps=3, batch_size=3, lr=0.02, warmup=0, accumulate=2, layer_decay=0.8
)


def assert_same_on_cuda(run, precision="float32", tolerance=1e-4):
    def losses():
        return [entry["loss"] for result in run() for entry in result.history]

    wanted = losses()
    with minibert.use("cuda", precision=precision):
        assert_close(losses(), wanted, tolerance)


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("float16", 2e-2)])
@pytest.mark.parametrize("architecture", ["word2vec", "elmo", "gpt", "albert", "modernbert"])
def test_pretraining_then_fine_tuning(architecture, precision, tolerance, tmp_path):
    (tmp_path / "text").write_bytes(b"a b c d\n\ne f g\n\nh ha c\n\nd d a")
    options = {"architecture": architecture, "size": CONFIG, "vocab": TOKENIZER}

    def run():
        yield (start := minibert.pretrain(tmp_path / "text", settings=SETTINGS, **options))
        yield minibert.finetune(
            "classify", EXAMPLES["classify"], model=start.model, settings=SETTINGS
        )
        if architecture == "gpt":
            assert minibert.generate(start.model, "a b", tokens=2).startswith("a b")

    assert_same_on_cuda(run, precision, tolerance)


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("float16", 2e-2)])
def test_the_laptop_recipe_with_muon_and_the_best_weights(precision, tolerance, tmp_path):
    (tmp_path / "text").write_bytes(b"a b c d\n\ne f g\n\nh ha c\n\nd d a")
    settings = replace(SETTINGS, eval_every=2, keep_best=True)
    options = {"recipe": "laptop", "size": CONFIG, "vocab": TOKENIZER, "settings": settings}

    def run():
        yield (result := minibert.pretrain(tmp_path / "text", **options))
        assert minibert.evaluate(result.model, [("a b", "a b")])["accuracy"] == 0.5

    assert_same_on_cuda(run, precision, tolerance)


@pytest.mark.parametrize("architecture", ["glove", "fasttext", "t5", "xlnet", "mpnet"])
def test_those_without_kernels_of_their_own(architecture, tmp_path):
    (tmp_path / "text").write_bytes(b"a b c d\n\ne f g\n\nh ha c\n\nd d a")
    options = {"architecture": architecture, "size": replace(CONFIG, layers=1), "vocab": TOKENIZER}

    def run():
        yield (start := minibert.pretrain(tmp_path / "text", settings=SETTINGS, **options))
        texts.append(architecture == "t5" and minibert.generate(start.model, "a b", tokens=2))

    texts = []
    assert_same_on_cuda(run)
    assert texts[0] == texts[1]


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("float16", 2e-2)])
def test_lora_freezing_retrieval_and_explanations(precision, tolerance):
    options = {"model": small_model({}), "settings": SETTINGS}
    pairs, changes = [("a b", "c"), ("d", "e f"), ("g", "h")], []

    def run():
        yield minibert.finetune("retrieve", pairs, freeze=1, **options)
        more = {"lora": 2, "class_weights": "balanced"}
        yield (result := minibert.finetune("classify", EXAMPLES["classify"], **more, **options))
        changes.append(minibert.explain(result.model, "a b", "c", steps=2, label="x")["scores"])

    assert_same_on_cuda(run, precision, tolerance)
    assert_close(*changes, tolerance)


def test_several_tasks_then_distillation():
    start = small_model({}, architecture="roberta")
    tasks = {name: (name, examples, examples) for name, examples in EXAMPLES.items()}

    def run():
        for name, result in minibert.multitask(tasks, model=start, settings=SETTINGS).items():
            yield result
            yield minibert.distill(result.model, EXAMPLES[name], settings=SETTINGS)

    assert_same_on_cuda(run)
