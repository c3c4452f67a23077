"""--precision int8: the NumPy reference keeps what it should, and the kernels agree with it."""

import json

import numpy as np
import pytest
from scipy.linalg import hadamard

import minibert
from minibert import MinibertError, Parameter, ops
from minibert.cli import main
from minibert_kernels import int8
from minibert_kernels.cpu import backend as cpu
from tests.helpers import assert_close, python, tuned

BACKENDS = pytest.mark.parametrize("backend", ["numpy", "cpu"])


def layer(m, k, n):
    x, w = (np.random.default_rng(k).standard_normal((rows, k), np.float32) for rows in (m + n, n))
    return x[n:], Parameter(w), Parameter(w[:, 0])


def in_int8(backend, *args):
    with minibert.use(backend, precision="int8"):
        return ops.linear(*args)[0]


def test_the_rotation_is_hadamards():
    x = layer(3, 384, 1)[0]
    assert_close(int8.rotate(x), (x.reshape(-1, 128) @ hadamard(128)).reshape(3, 384), 2e-5)


@BACKENDS
def test_a_huge_feature_does_not_drown_the_others(backend):
    x, weight, bias = layer(8, 768, 64)
    x[:, 308] = 50
    with weight.edit() as value:
        value[:, 308] = 0  # so that all of the answer comes from the small features
    exact = ops.linear(x, weight, bias)[0]
    # With one step for the row as it is, 50 / 127, the error would be about 0.11.
    assert (
        1e-3
        < np.linalg.norm(in_int8(backend, x, weight, bias) - exact) / np.linalg.norm(exact)
        < 0.05
    )


@pytest.mark.parametrize("shape", [(1, 1, 1), (5, 65, 17), (47, 3072, 70), (3, 128, 1100)])
def test_the_kernel_gives_the_references_numbers(shape):
    wanted = in_int8("numpy", *layer(*shape))
    assert_close(in_int8("cpu", *layer(*shape)), wanted, 1e-6 * np.abs(wanted).max())


def test_the_largest_products_do_not_saturate():
    x = np.zeros((2, 64), np.float32)
    x[:, 0], x[1, 2] = 1, 1  # rotated, the second row is 2, 2, 0, 0, ..., and the weights are equal
    args = x, Parameter(np.float32([[1], [-1]]) * x[:1]), Parameter(np.zeros(2, np.float32))
    assert_close(in_int8("cpu", *args), np.float32([[1, -1], [1, -1]]), 1e-6)


@BACKENDS
def test_a_row_depends_on_no_other_and_a_nan_stays(backend):
    x, weight, bias = layer(6, 100, 9)
    alone = in_int8(backend, x[:1], weight, bias)
    x[1], x[2], x[3, 77], x[4, 5] = 1e6, 0, np.nan, np.inf
    with np.errstate(all="ignore"):
        y = in_int8(backend, x, weight, bias)
    assert_close(y[:1], alone, 0)
    assert_close(y[2], bias.value, 0)
    assert not np.isfinite(y[3:5]).any() and np.isfinite(y[5]).all()


@BACKENDS
def test_a_nan_weight_spoils_its_own_output(backend):
    x, weight, bias = layer(2, 64, 3)
    with weight.edit() as value:
        value[1, 9] = np.nan
    assert np.isnan(in_int8(backend, x, weight, bias)).tolist() == [[False, True, False]] * 2


def test_an_edit_of_a_packed_weight_takes_effect():
    x, weight, bias = layer(2, 64, 3)
    before = in_int8("cpu", x, weight, bias) - bias.value
    with weight.edit() as value:
        value *= 2
    assert_close(in_int8("cpu", x, weight, bias) - bias.value, 2 * before, 1e-5)


def test_the_suite_checks_it_and_can_fail(monkeypatch):
    with minibert.use("cpu", precision="int8"):
        assert minibert.check_kernels("cpu")
    monkeypatch.setitem(cpu.INT8, "linear", cpu.KERNELS["linear"])
    with minibert.use("cpu", precision="int8"):
        assert not minibert.check_kernels("cpu")


@pytest.mark.slow
@pytest.mark.parametrize(
    "environment",
    [
        {"NUMBA_CPU_NAME": "generic"},  # four lanes and no instruction for bytes
        *[{"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}]
        * ("AVX" in cpu.INSTRUCTIONS),
    ],
    ids=str,
)
def test_on_other_machines(environment):
    command = "-m", "minibert", "kernels", "check", "--backend", "cpu", "--precision", "int8"
    assert "5 of 5 checks pass" in python(*command, **environment).stdout


def test_a_loaded_model_infers_in_it_and_does_not_train(model, folder, capsys):
    exact = minibert.embed(model, "a ferry in the fog")
    with minibert.use("cpu", precision="int8"):
        error = np.abs(minibert.embed(model, "a ferry in the fog") - exact).max()
        assert 0 < error < 0.05 * np.abs(exact).max()
        for refused in lambda: tuned("classify", folder), lambda: minibert.bench_kernels("cpu"):
            with pytest.raises(MinibertError, match="int8 is for inference"):
                refused()
        with pytest.raises(RuntimeError, match="no backward"):
            ops.linear(*layer(1, 2, 2))[1](np.ones((1, 2), np.float32))
    with pytest.raises(SystemExit, match="0"):
        main(["fill-mask", "a [MASK]", "--model", str(folder), "--precision", "int8", "--json"])
    best = json.loads(capsys.readouterr().out)[0][0]["probability"]
    assert best == pytest.approx(
        minibert.fill_mask(model, "a [MASK]")[0][0]["probability"], rel=0.1
    )
