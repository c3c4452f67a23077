"""A user's own architecture, through public names."""

import json
import pickle
from dataclasses import dataclass, field, make_dataclass, replace

import numpy as np
import pytest

import minibert
from minibert import Architecture, Batch, Config, MinibertError, Model, Settings
from minibert.cli import main
from minibert.gradcheck.suite import all_cases
from minibert.model import Run, embeddings, encoder, encoder_layer
from minibert.training.run_folder import RunFolder
from tests.helpers import TASKS, assert_close, python, sample_tokenizer, small_relative, tuned
from tests.test_docs import EXAMPLES

pytestmark = pytest.mark.usefixtures("own_architectures", "no_figures")
SIZE = Config(vocab_size=600, hidden_size=8, layers=2, heads=2, feed_forward_size=8, positions=64)
BERT = Architecture.named("bert")


@dataclass(frozen=True, kw_only=True)
class GainConfig(Config):
    gains: tuple[float, ...] = (1.0, 3.0)


def with_gain(wrong=1):
    """A BERT with one more setting, and one more tensor: a learned factor on the embeddings."""

    def forward(batch, weights, config):
        berts, gain = weights

        def layer(x, weights, run):
            y, backward = encoder_layer(x, weights, run)
            return y * config.gains[run.depth], lambda dy: backward(dy * config.gains[run.depth])

        x, embeddings_backward = embeddings(batch, berts.embeddings, config)
        states, encoder_backward = encoder(
            x * (1 + gain.value), berts.layers, Run(batch, config), layer
        )

        def backward(dstates):
            dx = encoder_backward(dstates)
            gain.grad += wrong * (dx * x).sum(axis=0)
            embeddings_backward(dx * (1 + gain.value))

        return states, backward

    return Architecture(
        "Gain",
        forward=forward,
        config=GainConfig,
        shapes=lambda config: BERT.shapes(config) | {"my.Norm.gamma": (config.hidden_size,)},
        weights=lambda model: (BERT.weights(model), model.parameters["my.Norm.gamma"]),
    )


def new(architecture, size=SIZE):
    return Model.create(size, sample_tokenizer(), architecture=architecture)


def test_it_pretrains_saves_and_reloads_as_itself(tmp_path):
    gain, size = with_gain().register(), GainConfig(**vars(SIZE), gains=(2.0, 0.5))
    options = {"size": size, "vocab": sample_tokenizer(), "settings": Settings(steps=2, warmup=0)}
    model = minibert.pretrain("sample", architecture="gain", output=tmp_path, **options).model
    loaded = minibert.load(tmp_path)
    assert (
        loaded.architecture is gain and loaded.config == size and repr(loaded).startswith("Gain(")
    )
    assert loaded.parameters["my.Norm.gamma"].value.all()
    assert minibert.fill_mask(loaded, "a [MASK]") == minibert.fill_mask(model, "a [MASK]")


@pytest.mark.parametrize("task", TASKS)
def test_it_fine_tunes(task, tmp_path):
    result = tuned(task, new(with_gain().register()), output=tmp_path)
    assert minibert.evaluate(tmp_path, "sample") == result.metrics
    assert minibert.load(tmp_path).architecture.name == "Gain"


@pytest.mark.parametrize("wrong", [1, 2])
def test_the_suite_finds_it_and_can_fail_it(wrong):
    with_gain(wrong).register()
    cases = [case for case in all_cases() if case.name.startswith("Gain")]
    assert [case.name for case in cases] == ["Gain pretraining loss", "Gain hidden_states"]
    for case in cases:
        assert bool(minibert.check_gradients(case.function, *case.args, samples=1)) == (wrong == 1)


def test_the_command_line_refuses_it_by_name_until_it_is_imported(tmp_path, capsys):
    (code := tmp_path / "pre_norm.py").write_bytes(
        f"print('hi')\n{EXAMPLES['extending.md-0']}".encode()
    )
    train = "pretrain sample --architecture pre-norm --steps 1 --backend numpy --json --output"
    assert "mlm_loss" in json.loads(
        python("-m", "minibert", "--import", code, *train.split(), tmp_path).stdout
    )
    fill = ["fill-mask", "a [MASK]", "--model", str(tmp_path), "--backend", "numpy"]
    for args, status in (
        (fill, "2"),
        (["--import", "gone.py", *fill], "2"),
        (["--import", str(code), *fill], "0"),
    ):
        with pytest.raises(SystemExit, match=status):
            main(args)
    said = capsys.readouterr().err
    assert "architecture 'pre-norm' has not been imported" in said and "gone.py" in said


def test_nothing_is_saved_under_anothers_name(tmp_path):
    def forward(*args):
        return BERT.forward(*args)

    for architecture, said in [
        (Architecture("GPT"), "built in"),
        (replace(BERT, name="mine", forward=forward), "would be saved as BERT"),
    ]:
        with pytest.raises(MinibertError, match=said):
            architecture.register()
    stale = new(Architecture("mine").register())
    Architecture("Mine", forward=forward).register()
    for model in stale, new(replace(BERT, forward=forward)), new(Architecture("unknown")):
        with pytest.raises(MinibertError, match=r"call its register\(\)"):
            minibert.save(model, tmp_path)
    assert not any(tmp_path.iterdir())
    with pytest.raises(MinibertError, match="cannot name"):
        Architecture("../a")


def test_a_variant_of_a_relative_has_files_of_its_own(tmp_path):
    Architecture.named("ModernBERT").variant("mine", rate_factor=2).register()
    minibert.save(model := new("mine"), tmp_path)
    assert json.loads((tmp_path / "config.json").read_bytes())["model_type"] == "minibert-mine"
    assert_close(minibert.embed(tmp_path, "a b"), minibert.embed(model, "a b"), 0)


def test_a_subclass_that_computes_otherwise_never_reloads_as_bert(tmp_path):
    class Doubled(Model):
        def encode(self, batch):
            y, backward = super().encode(batch)
            return 2 * y, lambda dy: backward(2 * dy)

    class Helpful(Model):
        def size(self):
            return self.parameters.flat.shape

    for kind in Doubled, Helpful:
        tuned("tag", kind.create(SIZE, sample_tokenizer()), output=tmp_path / kind.__name__)
    assert type(minibert.load(tmp_path / "Doubled")) is Doubled
    assert type(minibert.load(tmp_path / "Helpful")) is Model
    with pytest.raises(AssertionError, match="'doubled-subclass' has not been imported"):
        python("-c", "import minibert, sys; minibert.load(sys.argv[1])", tmp_path / "Doubled")
    with pytest.raises(MinibertError, match="does not call Hooked._embed"):  # noqa: RUF043
        type("Hooked", (Model,), {"_embed": None})


def test_a_models_class_still_stands_for_its_kind():
    gpt = small_relative("gpt")
    assert type(gpt).__name__ == "GPT" and isinstance(gpt, Model)
    for maker in gpt, type(gpt):
        assert maker.create(gpt.config, gpt.tokenizer).architecture.name == "GPT"
    assert b"minibert.architectures.subclasses" in pickle.dumps(type(gpt))  # for multiprocessing


def test_a_layer_without_a_bias_gets_one_that_stays_at_zero():
    model = tuned("classify", small_relative("gpt")).model
    assert "score.bias" not in model.parameters and not model.dense("score").bias.value.any()
    assert model.dense("score").bias.value.shape == (len(model.purpose.labels),)


def test_inference_has_no_backward_and_one_segment_takes_no_pair():
    model = new("bert", replace(SIZE, segments=1))
    hidden, backward = model.encode(Batch.pack([model.tokenizer.encode("a")], inference=True))
    with pytest.raises(RuntimeError, match="inference"):
        backward(np.ones_like(hidden))
    with pytest.raises(MinibertError, match="only 1 segment"):
        model.encode(Batch.pack([model.tokenizer.encode("a", "b")]))


def test_a_configs_own_defaults_hold_and_a_student_keeps_its_teachers_settings(capsys):
    @dataclass(frozen=True, kw_only=True)
    class Own(Config):
        activation: str = "relu"
        dropout: float = 0.0
        shift: int = 1

    Architecture("own", config=Own).register()
    config = new("own", replace(SIZE, dropout=0.3)).config
    assert (config.activation, config.dropout, config.layers) == ("relu", 0.3, 2)
    teacher = tuned("classify", new("own", replace(config, shift=-4))).model
    student = minibert.distill(teacher, "sample", size=SIZE, settings=Settings(steps=1)).model
    assert student.config.shift == -4
    new("bert", config)
    assert "BERT has no use for the config's 'shift'" in capsys.readouterr().err


def test_a_bert_without_biases_trains_and_has_right_gradients():
    def shapes(config):
        return {name: x for name, x in BERT.shapes(config).items() if not name.endswith("bias")}

    model = tuned("tag", new(Architecture("bare", shapes=shapes))).model
    report = minibert.check_gradients(
        Model.encode, model, Batch.pack([model.tokenizer.encode("a b")]), samples=1
    )
    assert report and "embeddings.LayerNorm.bias" not in model.parameters


@pytest.mark.parametrize(
    ("parts", "said"),
    [
        ({"sentence_head": BERT.token_head}, "a row for each sequence"),
        ({"sentence_head": lambda m, x, _: m.dense("score")}, "no tensor score.weight.*classifier"),
        ({"forward": lambda *args: BERT.forward(*args)[0]}, r"L \+ 1 = 3 states"),
        ({"forward": lambda *args: (BERT.forward(*args)[0][1:], print)}, r"L \+ 1 = 3 states"),
        ({"fit": lambda config: None}, "fit of mine must return a Config"),
        ({"shapes": lambda config: {"gain": 16}}, "shape of gain must be a tuple"),
        ({"config": type("Own", (Config,), {"scale": 2.0})}, "Own.scale would not be saved"),
        (
            {
                "config": make_dataclass(
                    "Own", [("f", list, field(default_factory=list))], bases=(Config,), frozen=True
                )
            },
            "config's f cannot be saved",
        ),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_a_wrong_part_is_named(parts, said, tmp_path):
    with pytest.raises(MinibertError, match=said):
        tuned("classify", new(Architecture("mine", **parts).register()), output=tmp_path)


def test_a_variant_keeps_its_parents_settings_and_a_gain_at_zero_is_pointed_out(capsys):
    with pytest.raises(MinibertError, match="let GainConfig extend"):
        Architecture.named("modernbert").variant("mine", config=GainConfig)
    new(Architecture("mine", shapes=lambda config: BERT.shapes(config) | {"rms.weight": (8,)}))
    assert "rms.weight starts at zero" in capsys.readouterr().err


def test_a_run_does_not_resume_as_another_architecture(tmp_path):
    for name in "one", "other":
        Architecture(name).register()
    options = {"size": SIZE, "vocab": sample_tokenizer(), "output": tmp_path}
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(RunFolder, "save_model", lambda *_: 1 / 0)
        minibert.pretrain(
            "sample", architecture="one", settings=Settings(steps=1, save_every=1), **options
        )
    with pytest.raises(MinibertError, match="the architecture was one and is now other"):
        minibert.pretrain(
            "sample", architecture="other", settings=Settings(steps=1, resume=True), **options
        )
