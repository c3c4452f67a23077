from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from minibert import Batch, MinibertError, Parameter, check_gradients, ops
from minibert.gradcheck.model_cases import CONFIG, small_model

X = np.random.default_rng(0).standard_normal((4, 4))


def cube(mistake):
    return lambda x: (x**3, lambda dy: mistake(3 * x**2 * dy))


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        (lambda dx: -dx, "sign"),
        (lambda dx: dx / 2, "constant factor, 0.5 times"),
        (lambda dx: dx.T, "transposed"),
        (lambda dx: 0 * dx, "all zeros"),
        (lambda dx: dx[0], "has shape (4,)"),
        (lambda dx: dx * np.nan, "nan"),
        (lambda dx: dx + 0.01 * (np.arange(16) == 6).reshape(4, 4), "x: element [1, 2]"),
    ],
)
def test_a_failure_says_what_and_where(mistake, said):
    report = check_gradients(cube(mistake), X)
    assert not report
    assert said in str(report)


def test_missing_accumulation_is_named_in_both_forms():
    def overwrite(w):
        return 2 * w.value, lambda dy: setattr(w, "grad", 2 * dy)

    def lose_repeats(ids, table):
        def backward(dy):
            table.grad[ids] += dy

        return table.value[ids], backward

    assert "add into .grad" in str(check_gradients(overwrite, Parameter(X)))
    assert "np.add.at" in str(check_gradients(lose_repeats, np.array([1, 2, 1]), Parameter(X)))


def test_ones_do_not_hide_a_bug_and_the_arguments_are_untouched():
    def forget_gamma(x, gamma):
        def backward(dy):
            gamma.grad += (dy * x).sum(axis=0)
            return dy

        return x * gamma.value, backward

    gamma = Parameter(np.ones(4, np.float32))
    assert check_gradients(forget_gamma, X, gamma, randomize=False)
    assert not check_gradients(forget_gamma, X, gamma)
    assert (gamma.value == 1).all() and not gamma.grad.any()


def test_changing_dy_in_place_fails():
    report = check_gradients(lambda x: (2 * x, lambda dy: np.multiply(dy, 2, out=dy)), X)
    assert not report and "dy: was modified" in str(report)


@pytest.mark.parametrize(
    ("function", "said"),
    [
        (lambda x: x, "output and its backward"),
        (lambda x: (x, lambda dy: None), "returned 0 gradient"),
        (lambda x: (x + np.random.default_rng().random(), lambda dy: dy), "from call to call"),
    ],
)
def test_misuse_is_explained(function, said):
    with pytest.raises(MinibertError, match=said):
        check_gradients(function, X)


def scale_by(gain, slip=1):
    def forward(x):
        def backward(dy):
            gain.grad += slip * (dy * x).sum(axis=0)
            return dy * gain.value

        return x * gain.value, backward

    return forward


class Scale:
    __slots__ = "gains", "slip"

    def __init__(self, gain, slip):
        self.gains, self.slip = {"only": [gain]}, slip

    def __call__(self, x):
        return scale_by(self.gains["only"][0], self.slip)(x)


HOLDERS = {
    "a closure": lambda gain, slip: (scale_by(gain, slip), X),
    "slots": lambda gain, slip: (Scale(gain, slip), X),
    "an argument's attribute": lambda gain, slip: (
        lambda x, layer: scale_by(layer.gain, slip)(x),
        X,
        SimpleNamespace(gain=gain),
    ),
    "a global": lambda gain, slip: (
        eval("lambda x: scale_by(gain, slip)(x)", globals() | locals()),
        X,
    ),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_parameter_is_checked_wherever_it_is_kept_and_is_left_as_it_was(holder):
    gain = Parameter(np.full(4, 2, np.float32))
    gain.grad = 7
    assert check_gradients(*HOLDERS[holder](gain, 1))
    assert "the sign is wrong" in str(check_gradients(*HOLDERS[holder](gain, -1)))
    assert "frozen=" in str(check_gradients(*HOLDERS[holder](gain, 0)))
    assert check_gradients(*HOLDERS[holder](gain, 0), frozen=[gain])
    assert gain.value.dtype == np.float32 and (gain.value == 2).all() and (gain.grad == 7).all()


def test_each_of_two_models_is_checked_and_a_teacher_is_not():
    left, right = (small_model({}, seed, size=replace(CONFIG, layers=0)) for seed in (0, 1))
    batch = Batch.pack([left.tokenizer.encode("a b")])

    def only_right_learns(left, right):
        (a, _), (b, backward) = left.encode(batch), right.encode(batch)
        return a * b, lambda dy: backward(dy * a)

    report = check_gradients(only_right_learns, left, right, samples=1, randomize=False)
    assert {f.tensor.partition(".")[0] for f in report.findings if f.error > 1e-6} == {"left"}
    assert check_gradients(only_right_learns, left, right, frozen=[left], randomize=False)
    report = check_gradients(lambda model: only_right_learns(left, model), right, randomize=False)
    assert report and "taken to be frozen" in str(report)


@pytest.mark.parametrize("place", [0, 77_777, 199_999])
def test_one_wrong_element_among_many_is_found(place):
    def backward(dy):
        dx = 3 * dy
        dx[place] += 0.01
        return dx

    report = check_gradients(lambda x: (3 * x, backward), np.linspace(-1, 1, 200_000), samples=1)
    assert not report and f"element [{place}]" in str(report)


def elementwise(forward, slope, slip=1):
    return lambda x: (forward(x), lambda dy: slip * dy * slope(x))


def in_float32(x):
    return np.sin(x.astype(np.float32))


AWKWARD = {  # forward, slope, x, and what stands in the way, if anything
    "near a kink": (abs, np.sign, [-1e-7, 4e-6, 3], None),
    "tiny and huge": (np.log, np.reciprocal, [1e-12, 1, 1e12], None),
    "steep": (lambda x: np.sin(1e4 * x), lambda x: 1e4 * np.cos(1e4 * x), X, None),
    "far from zero": (lambda x: x + 1e7, np.ones_like, X, None),
    "on a kink": (lambda x: np.clip(x, -1, 1), lambda x: abs(x) < 1, [0.3, 1, 2], "kink"),
    "on a jump": (lambda x: x + np.floor(x), np.ones_like, [0.5, 1], "kink"),
    "on an edge": (lambda x: x**1.5, lambda x: 1.5 * x**0.5, [0, 1, 2], "domain"),
    "float32": (in_float32, np.cos, X, "float32"),
    "hidden float32": (lambda x: in_float32(x).astype(float), np.cos, X, "float32"),
    "absorbed": (lambda x: x + 1e12, np.ones_like, X, "rounding"),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_an_obstacle_is_named_and_hides_no_mistake(name):
    forward, slope, x, obstacle = AWKWARD[name]
    for seed in range(5):
        report = check_gradients(elementwise(forward, slope), np.array(x, float), seed=seed)
        assert bool(report) == (obstacle is None), report
        assert report or ("NOT JUDGED" in str(report) and obstacle in str(report)), report
        for slip in 0, 0.5:
            wrong = elementwise(forward, slope, slip)
            assert "FAILED" in str(check_gradients(wrong, np.array(x, float), seed=seed))


def test_a_huge_gradient_does_not_hide_a_small_wrong_one():
    x = np.array([-3.0, -1, 18])
    assert check_gradients(elementwise(np.exp, np.exp), x)
    assert not check_gradients(elementwise(np.exp, lambda x: np.exp(x) * (x > 0)), x)


def test_a_true_zero_passes_and_errors_within_the_tolerance_do_not_add_up():
    assert check_gradients(elementwise(np.sign, np.zeros_like), X)
    x = np.linspace(-1, 1, 10_000)
    assert check_gradients(elementwise(np.sin, np.cos, 1 + 2e-4), x, tolerance=1e-3)
    assert not check_gradients(elementwise(np.sin, np.cos, 1 + 2e-3), x, tolerance=1e-3)


def test_parameters_are_checked_at_their_own_values_too_and_within_their_domain():
    def of_weight(forward, slope):
        def function(w):
            def backward(dy):
                w.grad += dy * slope(w.value)

            return forward(w.value), backward

        return function

    assert check_gradients(of_weight(np.log, np.reciprocal), Parameter(np.ones(9)))
    assert not check_gradients(of_weight(lambda w: w.clip(-5, 5), np.ones_like), Parameter([9.0]))
    assert check_gradients(of_weight(lambda w: w.clip(0), lambda w: w > 0), Parameter(np.zeros(9)))


def test_randomness_is_fixed_by_a_generator_and_named_in_a_backward():
    def drop(x, rng, redraw=None):
        keep = rng.random(x.shape) < 0.5
        return x * keep, lambda dy: dy * (redraw.random(x.shape) < 0.5 if redraw else keep)

    rng = np.random.default_rng(0)
    assert check_gradients(drop, X, rng)
    report = check_gradients(partial(drop, redraw=np.random.default_rng(1)), X, rng)
    assert not report and "the forward's random numbers" in str(report)


def centre(x):
    x -= x.mean()
    return x.copy(), lambda dy: dy - dy.mean()


def shift_rows(x, rows):
    rows += 1
    return ops.take_rows(x, rows)


def spend_output(x):
    y = np.exp(x)
    return y, lambda dy: np.multiply(y, dy, out=y)


@pytest.mark.parametrize(
    ("function", "args", "culprit"),
    [
        (centre, [np.array([-1.0, 0, 1])], "x"),  # which it changes only once it is nudged
        (shift_rows, [X, np.array([0, 2])], "rows"),
        (spend_output, [X], "the output"),
    ],
)
def test_a_change_in_place_is_named(function, args, culprit):
    before = [x.copy() for x in args]
    assert f"{culprit}: was modified in place" in str(check_gradients(function, *args))
    assert all(map(np.array_equal, args, before))


@pytest.mark.parametrize("slip", [abs, lambda dloss: np.clip(dloss, -5, 5)])
def test_a_backward_must_be_linear_in_dy(slip):
    report = check_gradients(lambda x: (x.sum(), lambda d: np.full(x.shape, slip(d))), X)
    assert not report and "linear in dy" in str(report)


def test_a_faint_term_is_missed_neither_beside_a_large_one_nor_past_a_clamp():
    def forgets_the_decay(x):
        loss = (x[0] ** 2).sum() + 1e-8 * (x**2).sum()
        return loss, lambda d: 2 * d * x * (np.arange(4) == 0)[:, None]

    def forgets_the_clamp():
        return np.minimum(w.value, 20), lambda dy: setattr(w, "grad", w.grad + dy)

    w = Parameter([1.0, 30.0])
    assert "FAILED" in str(check_gradients(forgets_the_decay, X))
    assert "element [1]" in str(check_gradients(forgets_the_clamp))


def test_neither_certainty_nor_chaos_is_blamed_on_the_backward():
    def logistic_map(x):
        slope = 1
        for _ in range(45):
            x, slope = 4 * x * (1 - x), slope * (4 - 8 * x)
        return x, lambda dy: dy * slope

    certain = X + np.array([36, 0, 0, 0])
    assert "FAILED" not in str(check_gradients(ops.cross_entropy, certain, np.zeros(4, int)))
    assert "FAILED" not in str(check_gradients(logistic_map, np.linspace(0.11, 0.83, 9)))
