import numpy as np

from minibert.parameters import Parameters
from minibert.training.adamw import AdamW
from minibert.training.schedule import learning_rate
from minibert.training.step import clipping
from tests.helpers import assert_close


def test_five_steps_follow_the_papers_algorithm_with_berts_constants():
    """Algorithm 2 of Loshchilov and Hutter. The small gradients make epsilon count."""
    parameters, rng = Parameters({"matrix": (1, 3), "bias": (3,)}, float), np.random.default_rng(0)
    w, m, v = rng.standard_normal(6), 0, 0
    with parameters.flat.edit() as values:
        values[:] = w
    optimizer = AdamW(parameters)
    for t in range(1, 6):
        parameters.flat.grad = g = rng.standard_normal(6) * np.tile([1, 1e-3, 1e-6], 2)
        assert_close(optimizer.gradient_norm(), np.linalg.norm(g), 1e-12)
        optimizer.update(0.1, gradient_scale=0.5)
        m, v = 0.9 * m + 0.1 * (g / 2), 0.999 * v + 0.001 * (g / 2) ** 2
        adam = m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-6)
        w = w - 0.1 * (adam + np.repeat([0.01, 0], 3) * w)
        assert_close(parameters.flat.value, w, 1e-12)


def test_a_rate_scales_the_whole_update_and_the_decay_with_it():
    parameters = Parameters({"slow": (1, 1), "fast": (1, 1)}, float)
    with parameters.flat.edit() as values:
        values[:] = 1
    parameters.flat.grad = 7
    AdamW(parameters, weight_decay=2, eps=0, rate_of={"slow": 0.25, "fast": 1}.get).update(0.1, 1)
    assert_close(parameters.flat.value, [1 - 0.3 / 4, 1 - 0.3], 1e-12)


def test_clipping_is_torchs():
    assert [clipping(norm, 2) for norm in (0, 1, 8)] == [1, 1, 2 / (8 + 1e-6)]


def test_the_schedule():
    assert [learning_rate(step, 6, 4, 1 / 3) for step in range(6)] == [0, 2, 4, 3, 2, 1]
    assert [learning_rate(step, 2, 4, 0) for step in range(2)] == [4, 2]
