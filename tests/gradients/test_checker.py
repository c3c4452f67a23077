import numpy as np
import pytest

from minibert import MinibertError, Parameter, check_gradients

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
