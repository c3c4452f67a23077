import numpy as np
import pytest

import minibert
from minibert import MinibertError, Settings
from minibert.parameters import Parameters
from minibert.training.adamw import AdamW
from minibert.training.muon import Muon, orthogonalize
from tests.helpers import assert_close


def by_svd(g):
    """The same five steps, taken on the singular values alone."""
    u, s, vt = np.linalg.svd(g, full_matrices=False)
    s = s / np.linalg.norm(s)
    for _ in range(5):
        s = 3.4445 * s - 4.7750 * s**3 + 2.0315 * s**5
    return u * s @ vt


@pytest.mark.parametrize("shape", [(6, 20), (20, 6), (7, 7), (1, 5)])
def test_the_directions_stay_and_their_strengths_become_alike(shape):
    u, _, vt = np.linalg.svd(np.random.default_rng(0).standard_normal(shape), full_matrices=False)
    g = u * np.geomspace(1e-4, 1e-6, min(shape)) @ vt
    assert_close(orthogonalize(g), by_svd(g), 1e-6)
    strengths = np.diag(u.T @ orthogonalize(g) @ vt.T)
    assert (strengths > 0.65).all() and (strengths < 1.21).all()


def test_no_gradient_is_no_step():
    assert not orthogonalize(np.zeros((3, 4), np.float32)).any()


def test_the_encoders_matrices_take_muons_steps_and_the_rest_adams():
    shapes = {"encoder.w": (3, 5), "encoder.b": (3,), "embeddings.w": (4, 2), "classifier": (2, 2)}
    shapes["encoder.frozen"] = (2, 2)
    ours, adams, rng = (
        Parameters(shapes, float),
        Parameters(shapes, float),
        np.random.default_rng(0),
    )
    for parameters in ours, adams:
        with parameters.flat.edit() as values:
            values[:] = 1
    options = {"weight_decay": 0.1, "rate_of": lambda name: 0.5 * ("frozen" not in name)}
    optimizers, w, m = (Muon(ours, **options), AdamW(adams, **options)), np.ones((3, 5)), 0
    for scale in 1, 0.1, 0.5:
        ours.flat.grad = adams.flat.grad = rng.standard_normal(ours.flat.shape)
        g = scale * ours["encoder.w"].grad
        for optimizer in optimizers:
            optimizer.update(0.2, gradient_scale=scale)
        m = 0.95 * m + g
        w = w - 0.1 * (0.2 * 5**0.5 * by_svd(g + 0.95 * m) + 0.1 * w)
        assert_close(ours["encoder.w"].value, w, 1e-9)
        assert_close(ours.flat.value[15:], adams.flat.value[15:], 0)
        assert not ours.flat.grad.any()


def change(model, backend="numpy", **settings):
    settings = Settings(**{"steps": 3, "batch_size": 4, "lr": 1e-2, "warmup": 0} | settings)
    with minibert.use(backend):
        after = minibert.finetune("classify", "sample", model=model, settings=settings).model
    name = "encoder.layer.0.output.dense.weight"  # two levels below the head
    return after.parameters[name].value - model.parameters[name].value


def test_the_kernels_take_the_references_steps(model):
    reference = change(model, optimizer="muon")
    assert_close(change(model, "cpu", optimizer="muon"), reference, 1e-4)
    assert np.abs(change(model) - reference).max() > 1e-2


def test_layer_decay_slows_muon_too(model):
    whole, slow = (change(model, steps=1, optimizer="muon", layer_decay=x) for x in (1, 0.5))
    assert np.abs(whole).max() > 1e-3
    assert_close(slow, whole / 4, 1e-6)


def test_another_optimiser_is_refused():
    with pytest.raises(MinibertError, match="--optimizer must be adamw or muon, not 'sgd'"):
        Settings(optimizer="sgd")
