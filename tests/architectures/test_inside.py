import numpy as np
import pytest

import minibert
from minibert import Batch, MinibertError, look_inside, ops
from minibert.model import Run, embeddings, encoder, encoder_layer
from minibert.swapping import current_choice
from tests.helpers import assert_close, small_relative

PARTS = ["queries", "keys", "values", "weights", "heads", "units", "output"]
NAMES = ["embeddings", *(f"layer.1.{part}" for part in PARTS)]
TRANSFORMERS = pytest.mark.parametrize("architecture", ["bert", "gpt", "albert", "modernbert"])


def batch_for(model):
    return Batch.pack([model.tokenizer.encode(text) for text in ("The ferry left.", "Snow")])


def in_float64(architecture):
    model = small_relative(architecture)
    return model.create(model.config, model.tokenizer, start_from=model.parameters, dtype=float)


def test_each_activation_is_what_its_name_says():
    model = in_float64("bert")
    batch, record, layer = batch_for(model), [], "encoder.layer.1"
    with look_inside() as inside:
        states, _ = model.hidden_states(batch, record)
    seen, t = inside.values, batch.lengths[0]
    assert len(seen) == 1 + 2 * len(PARTS)
    assert_close([seen[n] for n in ("embeddings", "layer.0.output", "layer.1.output")], states, 0)
    for name, tensor in zip(PARTS, ["query", "key", "value"]):
        wanted, _ = ops.linear(states[1], *model.dense(f"{layer}.attention.self.{tensor}"))
        assert_close(seen[f"layer.1.{name}"], wanted.reshape(-1, 2, 6), 1e-12)
    assert_close(seen["layer.1.weights"], record[1], 0)
    averaged = np.einsum("aqk,kad->qad", record[1][0], seen["layer.1.values"][:t])
    assert_close(seen["layer.1.heads"][:t], averaged, 1e-12)
    mixed, _ = ops.linear(
        seen["layer.1.heads"].reshape(-1, 12), *model.dense(f"{layer}.attention.output.dense")
    )
    h, _ = ops.layer_norm(states[1] + mixed, *model.norm(f"{layer}.attention.output.LayerNorm"))
    wide, _ = ops.linear(h, *model.dense(f"{layer}.intermediate.dense"))
    assert_close(seen["layer.1.units"], ops.gelu(wide)[0], 1e-12)


@TRANSFORMERS
@pytest.mark.parametrize("name", NAMES)
def test_a_gradient_predicts_what_a_replacement_does(architecture, name):
    model, rng = in_float64(architecture), np.random.default_rng(0)
    batch = batch_for(model)
    with look_inside(name) as inside:
        y, backward = model.encode(batch)
    backward(dy := rng.standard_normal(y.shape))
    x, moved = inside.values[name], []
    direction = rng.standard_normal(x.shape)
    for replacement in x + 1e-6 * direction, lambda own: own - 1e-6 * direction:
        with look_inside(replace={name: replacement}):
            moved.append((model.encode(batch)[0] * dy).sum())
    slope = (inside.gradients[name] * direction).sum()
    assert abs(slope) > 1e-3 and (moved[0] - moved[1]) / 2e-6 == pytest.approx(slope, rel=1e-5)


@TRANSFORMERS
def test_looking_changes_no_result_and_the_backends_agree(architecture):
    model, runs = in_float64(architecture), []
    model = model.create(model.config, model.tokenizer, start_from=model.parameters)
    y, backward = model.encode(batch := batch_for(model))
    backward(dy := np.cos(y))
    wanted = model.parameters.flat.grad.copy()
    for backend in "numpy", "cpu":
        model.parameters.flat.grad = 0
        with look_inside() as inside, minibert.use(backend):
            model.encode(batch)[1](dy)
        assert_close(model.parameters.flat.grad, wanted, 1e-4 * np.abs(wanted).max())
        runs.append(inside)
    assert runs[0].gradients.keys() == runs[0].values.keys() == runs[1].values.keys()
    for name, x in runs[0].values.items():
        assert_close(runs[1].values[name], x, 1e-4)
        assert_close(runs[1].gradients[name], runs[0].gradients[name], 1e-3)


def test_gradients_pass_a_replacement_only_by_its_own_backward():
    model = in_float64("bert")
    batch, keep = batch_for(model), np.array([[1.0], [0.0]])

    def ablated(model):
        with look_inside(replace={"layer.*.heads": lambda x: (x * keep, lambda dy: dy * keep)}):
            return model.encode(batch)

    report = minibert.check_gradients(ablated, model, samples=1)
    assert report, report
    with look_inside(replace={"layer.0.output": 1}):
        y, backward = model.encode(batch)
    backward(np.cos(y))
    grads = {name: parameter.grad.any() for name, parameter in model.parameters.items()}
    assert grads["encoder.layer.1.output.dense.bias"] and not grads["embeddings.LayerNorm.bias"]
    with look_inside(replace={"layer.0.units": lambda x: 2 * x}):
        y, backward = model.encode(batch)
    with pytest.raises(MinibertError, match=r"layer\.0\.units.*\(y, backward\)"):
        backward(y)


def test_only_the_named_layer_leaves_its_kernels_and_a_users_replacement_stays(model):
    calls = []

    def softmax(x):
        calls.append(x.shape)
        return NotImplemented

    with minibert.use(softmax=softmax), look_inside("layer.1.weights") as inside:
        model.encode(batch_for(model))
    assert len(calls) == 2 and [*inside.values] == ["layer.1.weights"]

    def linear(*args):
        calls.append("attention" in current_choice().own)
        return NotImplemented

    calls.clear()
    with minibert.use("cpu", linear=linear), look_inside("layer.1.heads"):
        model.encode(batch_for(model))
    assert calls == [False] * 4 + [True] * 4 and not current_choice().own


def test_blocks_nest_and_what_is_kept_is_a_copy(model):
    def silence_in_place(x):
        x[:, 0] = 0
        return x

    with (
        look_inside("layer.0.*") as outer,
        look_inside(replace={"layer.0.heads": silence_in_place}),
    ):
        changed = minibert.embed(model, "a b")
    assert len(outer.values) == len(PARTS) and not outer.values["layer.0.heads"][:, 0].any()
    assert np.abs(changed - minibert.embed(model, "a b")).max() > 1e-3


@pytest.mark.parametrize(
    ("names", "replace", "said"),
    [
        (["layer.2.units"], None, "no 'layer.2.units'. It has 2 layers"),
        ([], {"layer.0.querys": 0}, "no 'layer.0.querys'"),
        ([["embeddings"]], None, "by a string"),
        ([], {"embeddings": np.zeros(24)}, r"shape \(3, 24\), and its replacement has \(24,\)"),
        ([], {"embeddings": lambda x: None}, "is None"),
    ],
)
def test_mistakes_are_named(model, names, replace, said):
    with pytest.raises(MinibertError, match=said), look_inside(*names, replace=replace):
        minibert.embed(model, "a")


def test_models_without_attention_have_what_they_have():
    for architecture, count in ("word2vec", 1), ("elmo", 3):
        with look_inside() as inside:
            minibert.embed(small_relative(architecture), "a")
        assert len(inside.values) == count
    with pytest.raises(MinibertError, match="No model ran"), look_inside():
        pass


def test_values_and_gradients_are_never_of_different_passes(model):
    with look_inside("embeddings") as inside:
        (y, earlier), (_, later) = (model.encode(batch_for(model)) for _ in range(2))
    earlier(y)
    assert not inside.gradients
    later(y)
    assert inside.gradients.keys() == {"embeddings"}


def test_a_second_activation_of_one_kind_gets_a_number(model):
    def layer(x, weights, run):
        return ops.relu(encoder_layer(x, weights, run)[0])

    def forward(batch, weights, config):
        x, _ = embeddings(batch, weights.embeddings, config)
        return encoder(x, weights.layers, Run(batch, config), layer)

    twice = minibert.Architecture("twice", forward=forward)
    model = minibert.Model.create(model.config, model.tokenizer, architecture=twice)
    with look_inside("layer.0.units", "layer.1.units.2") as inside:
        minibert.embed(model, "a")
    shapes = {name: x.shape for name, x in inside.values.items()}
    assert shapes == {"layer.0.units": (3, 40), "layer.1.units.2": (3, 24)}
