import gc
import os
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import minibert
from minibert import Parameter, Settings, ops
from minibert.gradcheck.call import Call
from minibert.gradcheck.cases import Sizes, operation_cases
from minibert.gradcheck.conformance import SIZES, check_case, unchecked_operations
from minibert.gradcheck.model_cases import loss_cases
from minibert.swapping import REFERENCES
from minibert_kernels.cpu import backend as cpu
from minibert_kernels.cpu import buffers, gemm
from tests.helpers import assert_close, python

CHECK = "-m", "minibert", "kernels", "check", "--backend", "cpu"


def randoms(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@pytest.mark.parametrize("backend", ["numpy", "cpu"])
def test_conformance(backend):
    assert [report for report in minibert.check_kernels(backend) if not report] == []


def test_the_suite_covers_the_registry():
    assert not unchecked_operations()
    assert cpu.KERNELS.keys() <= REFERENCES.keys()


def test_no_two_helpers_share_a_name():
    """Kernels from the cache are linked by name, so one could get the other's code."""
    compiled = [x.py_func for x in gc.get_objects() if type(x) is type(gemm.multiply)]
    ours = {f for f in compiled if f.__module__.startswith("minibert_kernels.cpu")}
    assert len({(f.__module__, f.__qualname__) for f in ours}) == len(ours) > 10


def test_the_kernels_take_the_calls_themselves():
    for name, function, args in operation_cases(Sizes()):
        if name in cpu.KERNELS:
            assert cpu.KERNELS[name](*Call(function, args, np.float32).args) is not NotImplemented


@pytest.mark.parametrize(
    "environment",
    [
        {"MINIBERT_GEMM": "blas"},
        {"MINIBERT_GEMM": "own", "MINIBERT_THREADS": "5"},
        {"NUMBA_CPU_NAME": "generic"},  # four lanes and no AVX2, as on ARM
    ],
    ids=str,
)
@pytest.mark.slow
def test_conformance_on_other_machines(environment):
    assert "FAILED" not in python(*CHECK, **environment).stdout


@pytest.mark.skipif("AVX" not in cpu.INSTRUCTIONS, reason="needs AVX2")
def test_conformance_with_avx2_alone():
    avx2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma", "MINIBERT_GEMM": "own"}
    assert "AVX2" in python("-m", "minibert", "info", **avx2).stdout
    assert "FAILED" not in python(*CHECK, **avx2).stdout


def test_the_suite_can_fail(monkeypatch):
    case = next(case for case in operation_cases(SIZES["odd sizes"]) if case.name == "softmax")

    def unwritten(x):
        y, backward = REFERENCES["softmax"](x)
        out = buffers.empty(x.shape)
        out[:-1] = y[:-1]
        return out, backward

    def stray(x):
        np.lib.stride_tricks.as_strided(buffers.empty((4,)), (5,))[4] = 0
        return REFERENCES["softmax"](x)

    for kernel, said in (unwritten, "nan"), (stray, "outside"):
        monkeypatch.setitem(cpu.KERNELS, "softmax", kernel)
        report = check_case(case, "cpu")
        assert not report and said in str(report)


@pytest.mark.parametrize(("precision", "wrong"), [("float32", 1.001), ("mixed", 1.05)])
def test_a_small_gradient_is_judged_by_its_own_size(precision, wrong, monkeypatch):
    """The queries' gradient is about a thousandth of the largest."""

    def attention(factor, qkv, *args):
        y, backward = REFERENCES["attention"](qkv, *args)
        on_queries = np.repeat(np.float32([factor, 1, 1]), y.shape[1])
        return y, lambda dy: backward(dy) * on_queries

    reports, case = [], next(loss_cases())
    for factor in 1, wrong:
        table = {"attention": partial(attention, factor)}
        monkeypatch.setattr(cpu.Cpu, "kernels", {"float32": table, "mixed": table})
        monkeypatch.setattr(cpu.Cpu, "rounding", lambda _, name: name.replace("mixed", "float16"))
        with minibert.use("cpu", precision=precision):
            reports.append(check_case(case, "cpu"))
    assert reports[0] and not reports[1]
    errors = {finding.tensor: finding.error for finding in reports[1].findings}
    assert errors["dencoder.layer.1.attention.self.query.bias"] == pytest.approx(
        wrong - 1, rel=0.05
    )


@pytest.mark.parametrize("transposed", [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_the_gemm_at_ragged_sizes_writes_only_its_output(transposed):
    rng = np.random.default_rng(0)
    for _ in range(50):
        m, n, k = (int(rng.choice([1, 2, 5, 7, 17, 33, 49, 65, 193, 385, 800])) for _ in range(3))
        a, b = randoms(m, k), randoms(k, n)
        a, b = (np.asfortranarray(x) if flip else x for x, flip in zip((a, b), transposed))
        with buffers.checking():
            c = buffers.empty((m, n))
            gemm.gemm(c, a, b, randoms(n), False)
            gemm.gemm(c, a, b, None, True)
        assert_close(c, 2 * (a.astype(float) @ b) + randoms(n), 5e-4)


@pytest.mark.parametrize("features", [70, 768, 1600])
def test_a_token_gets_the_same_bits_alone_and_in_a_crowd(features):
    """A few tokens and many take different kernels."""
    x, weights, bias = randoms(200, features), randoms(830, features).T, randoms(830)
    products = []
    for tokens in 1, 17, 200:
        products.append(np.empty((tokens, 830), np.float32))
        gemm.gemm(products[-1], x[:tokens], weights, bias, False)
    for few in products[:2]:
        assert_close(few, products[2][: len(few)], 0)


def test_float32_inference_keeps_no_copy_of_the_weights():
    x, weight, bias = randoms(9, 1000), Parameter(randoms(2000, 1000)), Parameter(randoms(2000))
    with minibert.use("cpu"):
        ops.linear(x, Parameter(weight.value), bias)  # so that nothing is left to compile
        tracemalloc.start()
        for _ in range(3):
            ops.linear(x, weight, bias)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < weight.value.nbytes / 4


@pytest.mark.parametrize("case", [*operation_cases(SIZES["odd sizes"])], ids=lambda case: case.name)
def test_a_nan_goes_where_it_does_in_the_reference(case):
    call, outputs = Call(case.function, case.args, np.float32), []
    if call.inputs:
        next(iter(call.inputs.values())).flat[-1] = np.nan
    else:
        with call.parameters["table"].edit() as table:
            table[:, 0] = np.nan
    for backend in "numpy", "cpu":
        with minibert.use(backend):
            outputs.append(np.isnan(call.forward()[0]))
    assert outputs[1].any() and (outputs[0] == outputs[1]).all()


def test_an_edited_weight_never_goes_stale():
    x, weight, bias = randoms(9, 70), Parameter(randoms(80, 70)), Parameter(randoms(80))

    def check_three_times():
        for _ in range(3):
            assert_close(ops.linear(x, weight, bias)[0], x @ weight.value.T + bias.value, 1e-3)

    with minibert.use("cpu"):
        check_three_times()
        with weight.edit() as value:
            for _ in range(2):
                value += 1
                check_three_times()
        check_three_times()


def test_two_forwards_and_then_both_backwards():
    inputs, results = [randoms(200, 96), randoms(200, 96) + 1], []
    for backend in "numpy", "cpu":
        with minibert.use(backend):
            forwards = [ops.attention(ops.gelu(x)[0], np.array([150, 50]), 2) for x in inputs]
            results.append([backward(y[::-1]) for y, backward in forwards])
    assert_close(*results, 1e-4)


def test_a_view_keeps_its_buffer_and_changing_shapes_do_not_pile_up(monkeypatch):
    monkeypatch.setattr(buffers, "_blocks", [])
    corner = buffers.empty((100, 100))[:2, :2]
    gc.collect()
    assert not np.shares_memory(corner, buffers.empty((100, 100)))
    for rows in [*range(100, 900, 7), *np.random.default_rng(0).integers(100, 900, 300)]:
        held = [buffers.empty((rows, 100)) for _ in range(10)]
        del held
    assert sum(block.size for block in buffers._blocks) < 1.6 * 10 * 900 * 100


def test_attention_keeps_no_square_matrix():
    with minibert.use("cpu"):
        ops.attention(randoms(8, 24), np.array([8]), 1)
        idle = [block for block in buffers._blocks if block.loan() is None]
        before = set(buffers._blocks) - set(idle)
        result = ops.attention(randoms(512, 48), np.array([512]), 2)
    held = [
        block.loan().size for block in set(buffers._blocks) - before if block.loan() is not None
    ]
    assert held == [result[0].size]


def test_wrong_shapes_raise_and_do_not_crash():
    with minibert.use("cpu"):
        _, backward = ops.softmax(randoms(4, 5))
        with pytest.raises(ValueError, match="shape"):
            backward(randoms(2, 5))
        with pytest.raises(ValueError, match="cannot multiply|mismatch"):  # noqa: RUF043
            ops.matmul(randoms(4, 5), randoms(4, 5))
        with pytest.raises(IndexError):
            ops.embedding(np.array([4]), Parameter(randoms(4, 5)))


def test_several_python_threads_at_once():
    def work(n):
        with minibert.use("cpu"):
            return ops.matmul(randoms(n, 300), randoms(300, 400))[0]

    with ThreadPoolExecutor(4) as threads:
        for n, product in enumerate(threads.map(work, range(50, 90)), 50):
            assert_close(product, randoms(n, 300) @ randoms(300, 400), 1e-3)


def test_fifty_steps_follow_the_reference_and_repeat_exactly(model):
    settings, runs = Settings(steps=50, batch_size=8, lr=2e-3, dropout=0.1, max_length=40), []
    for backend in "numpy", "cpu", "cpu":
        with minibert.use(backend):
            runs.append(minibert.pretrain("sample", model=model, settings=settings))
    assert_close(*([entry["loss"] for entry in run.history] for run in runs[:2]), 1e-3)
    assert_close(*(run.model.parameters.flat.value for run in runs[1:]), 0)


def test_only_the_first_start_compiles_and_it_says_so(tmp_path):
    code = "import minibert as m, numpy as n\nwith m.use('cpu'): m.ops.gelu(n.ones(3, 'f'))"
    said = [python("-c", code, NUMBA_CACHE_DIR=str(tmp_path)).stderr for _ in range(2)]
    assert "Compiling" in said[0] and said[1] == ""


@pytest.mark.slow
def test_a_damaged_cache_is_compiled_again(tmp_path):
    code = (
        "import minibert as m, numpy as n\nwith m.use('cpu'): print(m.ops.gelu(n.ones(3, 'f'))[0])"
    )
    first = python("-c", code, NUMBA_CACHE_DIR=str(tmp_path))
    for suffix in "nbc", "nbi":
        path = next(tmp_path.rglob(f"*_bias_gelu-*.{suffix}"))
        content = bytearray(path.read_bytes())
        content[len(content) // 8] ^= 1
        path.write_bytes(content)
        again = python("-c", code, NUMBA_CACHE_DIR=str(tmp_path))
        assert again.stdout == first.stdout and "Compiling" in again.stderr


@pytest.mark.slow
@pytest.mark.skipif(cpu.GEMM != "own", reason="BLAS has threads of its own")
def test_training_gives_the_same_bits_on_any_number_of_threads():
    code = """
import hashlib, minibert
with minibert.use("cpu"):
    model = minibert.pretrain("sample", size="mini", settings=minibert.Settings(steps=3)).model
print(hashlib.sha256(model.parameters.flat.value.tobytes()).hexdigest())
"""
    assert len({python("-c", code, MINIBERT_THREADS=n).stdout for n in "125"}) == 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_that_is_forked_while_every_lock_is_held_computes():
    code = """
import os, signal, threading, numpy as np, minibert
from minibert_kernels.cpu import buffers, threads
x, held = np.ones((200, 200), "f"), threading.Event()
def hold():
    with buffers._lock, threads.pool()._lock, threads.pool()._alarm:
        held.set()
        done.wait()
with minibert.use("cpu"):
    minibert.ops.matmul(x, x)
    done = threading.Event()
    threading.Thread(target=hold).start()
    held.wait()
    if not os.fork():
        signal.alarm(120)
        raise SystemExit(int(minibert.ops.matmul(x, x)[0].mean()))
    print(os.waitstatus_to_exitcode(os.wait()[1]))
    done.set()
"""
    assert python("-c", code, MINIBERT_THREADS="2").stdout == "200\n"
