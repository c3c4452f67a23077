"""--precision mixed on a CPU: the NumPy reference is bfloat16, and the kernels agree with it."""

import numpy as np
import pytest

import minibert
from minibert import Parameter, Settings, ops
from minibert.backends import loading
from minibert.randomness import Noise
from minibert_kernels import bfloat16
from minibert_kernels.cpu import backend as cpu
from minibert_kernels.cpu import buffers
from tests.helpers import assert_close

BACKENDS = pytest.mark.parametrize("backend", ["numpy", "cpu"])
ROUNDINGS = {
    1 + 2**-7: 1 + 2**-7,  # the next after 1
    1 + 2**-8: 1,  # a tie goes to an even last bit, down
    1 + 3 * 2**-8: 1 + 2**-6,  # or up
    -(1 + 2**-8 + 2**-23): -(1 + 2**-7),
    257: 256,
    2.0**-100: 2.0**-100,  # float16 would have lost this
    3.4e38: np.inf,
    -np.inf: -np.inf,
}


def randoms(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def in_mixed(backend, operation, *args, **named):
    with minibert.use(backend, precision="mixed"), buffers.checking():
        y, backward = operation(*args, **named)
        return y, backward(randoms(*y.shape))


def distance(got, wanted):
    return np.linalg.norm(got - wanted) / np.linalg.norm(wanted)


@BACKENDS
def test_numbers_round_to_the_nearest_bfloat16(backend):
    nans = np.uint32([0x7F800001, 0xFFFFFFFF]).view(np.float32)  # to infinity and zero, if careless
    x = np.concatenate([np.float32([*ROUNDINGS]), nans])[:, None]
    with minibert.use(backend, precision="mixed"), np.errstate(invalid="ignore"):
        y = ops.matmul(x, np.ones((1, 1), np.float32))[0].ravel()
    assert y[:-2].tolist() == [*ROUNDINGS.values()] and np.isnan(y[-2:]).all()


@pytest.mark.peers
def test_the_rounding_is_torchs():
    import torch

    x = randoms(100_000) * np.float32(10) ** np.linspace(-30, 30, 100_000, dtype=np.float32)
    assert_close(bfloat16.rounded(x), torch.tensor(x).bfloat16().float().numpy(), 0)


@BACKENDS
def test_sums_stay_in_float32(backend):
    ones = np.ones((1, 2001), np.float32)
    assert in_mixed(backend, ops.matmul, ones, ones.T)[0].item() == 2001  # bfloat16 stops at 256


@pytest.mark.parametrize("transposed", [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_products_at_ragged_sizes(transposed):
    rng = np.random.default_rng(1)
    for _ in range(20):
        m, n, k = (int(size) for size in rng.choice([1, 2, 3, 17, 33, 65, 193, 1539], 3))
        a, b = randoms(m, k), randoms(k, n)
        a, b = (np.asfortranarray(x) if flip else x for x, flip in zip((a, b), transposed))
        (c, (da, db)), wanted = (in_mixed(name, ops.matmul, a, b) for name in ("cpu", "numpy"))
        for got, right in zip((c, da, db), (wanted[0], *wanted[1])):
            assert_close(got, right, 5e-4)


def test_three_terms_do_not_pass_for_four():
    with minibert.use("cpu", precision="mixed"):
        with pytest.raises(ValueError, match="cannot multiply"):
            ops.matmul(randoms(2, 3), randoms(4, 2))
        with pytest.raises(ValueError, match="shape"):
            ops.linear(randoms(2, 3), Parameter(randoms(2, 4)), Parameter(randoms(2)))


@pytest.mark.parametrize("head_size", [7, 64, 130])
@pytest.mark.parametrize("kind", ["whole", "causal", "local", "recorded"])
def test_attention_rounds_where_the_reference_does(kind, head_size):
    lengths = np.array([261, 1, 50])
    args = randoms(312, 6 * head_size), lengths, 2, *[70] * (kind == "local")
    args += (Noise(0.1, np.arange(312, dtype=np.uint32)),)
    operation = ops.local_attention if kind == "local" else ops.attention
    named = {"causal": {"causal": True}, "recorded": {"record": []}}.get(kind, {})
    y, backward = operation(*args, **named)
    exact = y, backward(randoms(*y.shape))
    got, wanted = (in_mixed(name, operation, *args, **named) for name in ("cpu", "numpy"))
    for i in 0, 1:
        assert distance(got[i], wanted[i]) < 2e-4 and distance(got[i], exact[i]) > 2e-3


def test_an_edit_of_a_rounded_weight_takes_effect():
    x, weight, bias = randoms(2, 64), Parameter(randoms(3, 64)), Parameter(np.zeros(3, np.float32))
    before = in_mixed("cpu", ops.linear, x, weight, bias)[0]
    with weight.edit() as value:
        value *= 2
    assert_close(in_mixed("cpu", ops.linear, x, weight, bias)[0], 2 * before, 0)


def test_the_suite_checks_it_and_fails_a_kernel_that_does_not_round(monkeypatch):
    with minibert.use("cpu", precision="mixed"):
        assert [report for report in minibert.check_kernels("cpu") if not report] == []
    monkeypatch.setitem(cpu.MIXED, "linear", cpu.KERNELS["linear"])
    with minibert.use("cpu", precision="mixed"):
        assert not all(minibert.check_kernels("cpu"))


def test_training_follows_float32_on_float32_weights(model):
    settings, runs = Settings(steps=30, batch_size=8, lr=2e-3, dropout=0.1, max_length=40), []
    for precision in "float32", "mixed":
        with minibert.use("cpu", precision=precision):
            runs.append(minibert.pretrain("sample", model=model, settings=settings))
    losses = np.array([[entry["loss"] for entry in run.history] for run in runs])
    assert 0 < np.abs(losses[0] - losses[1]).max() < 0.02
    weights = runs[1].model.parameters.flat.value
    assert weights.dtype == np.float32 and (bfloat16.rounded(weights) != weights).mean() > 0.9


@pytest.mark.parametrize("has_it", [False, True])
def test_it_says_once_when_it_will_not_be_faster(has_it, monkeypatch, caplog):
    monkeypatch.setattr(cpu, "HAS_BFLOAT16", has_it)
    monkeypatch.setattr(loading, "_warned", set())
    for precision in "mixed", "float32", "mixed":
        with minibert.use("cpu", precision=precision):
            pass
    assert caplog.text.count("will not be faster") == (not has_it)
