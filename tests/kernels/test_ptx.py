"""What can be shown about the CUDA kernels with compilers alone, and that the showing can fail."""

import re
from collections import Counter

import numpy as np
import pytest

import minibert
from minibert import MinibertError, backends
from minibert.gradcheck.cases import Sizes, operation_cases
from minibert.gradcheck.conformance import check_case
from minibert.gradcheck.model_cases import wide_cases
from minibert_kernels.cuda import ladders, sources
from minibert_kernels.cuda.sources import source
from tests.helpers import python
from tests.kernels.ptx import compilers, execute, machine, strict_cupy, translate
from tests.kernels.shared import EVERY_LOSS, train

pytestmark = pytest.mark.ptx
BARRIERS = [
    (path.name, match.start())
    for path in sorted(sources.FOLDER.iterdir())
    for match in re.finditer(
        r"__sync(threads|warp)\(\);|wait_for_copies\(\);", path.read_text(encoding="utf-8")
    )
]


@pytest.fixture(scope="module", autouse=True)
def device():
    with machine.pretend_gpu():
        yield


def attention_source(head_size, element):
    return source("attention.cu", element, **sources.attention_constants(head_size, element))


def every_ptx(sm):
    machine.launched.clear()
    x = np.ones((2, 192), np.float32)
    arguments = {
        "matmul": (x, x.T),
        "softmax": (x,),
        "attention": (x, np.array([2]), 1, (0.1, np.ones(2, "u4"))),
    }
    for operation, rungs in ladders.RUNGS.items():
        for rung in rungs.values():
            y, backward = rung(*arguments[operation])
            backward(y)
    narrow = "bfloat16" if sm >= 80 else "float16"
    codes = [source(file) for file in ("rows.cu", "adamw.cu", "dropout.cu", "sums.cu", "loss.cu")]
    codes += [
        source(f"{name}.cu", narrow, EXTRA=64) for name in ("casts", "sums", "loss", "encoder")
    ]
    codes += [source("matmul.cu", "float16")]
    codes += [attention_source(d, element) for d in (64, 128) for element in ("float32", narrow)]
    compiled = [compilers.cpp_to_ptx(code, sm) for code in codes]
    return compiled + [compilers.numba_to_ptx(*kernel, sm) for kernel in machine.launched]


@pytest.mark.parametrize("sm", [75, 80, 90])
def test_every_kernel_compiles_with_no_float64_and_no_spills(sm):
    kernels = 0
    for ptx in every_ptx(sm):
        assert ".f64" not in ptx and ".local" not in ptx
        for name, uses in compilers.resources(ptx, sm).items():
            assert uses.spills == 0 and uses.shared <= 48 * 1024, name
            kernels += 1
    assert kernels == 61


def test_one_in_six_of_attentions_inner_instructions_is_the_tensor_cores():
    loops = compilers.inner_loops(compilers.cpp_to_ptx(attention_source(64, "bfloat16"), 80), 80)
    # 2 products of 32 x 64 x 64 in the forward pass, and 3 and 4 of 16 x 32 x 64 in the backward.
    tensor = {"attention": 128, "attention_dq": 48, "attention_dkv": 64}
    assert {name: loop.count("HMMA") for name, loop in loops.items()} == tensor
    assert all(len(loop) <= 6 * loop.count("HMMA") for loop in loops.values())


def run_what_uses(file):
    from minibert_kernels.cuda.attention import Sequences

    x = strict_cupy.asarray(np.ones((130, 48), np.float32))
    if file == "matmul.cu":
        for rung in ladders.matmul_mma, ladders.matmul_async:
            assert (rung(x, x.T)[0].get() == 48).all(), "a tile was read too soon"
    elif file == "attention_block.cuh":
        y, _ = Sequences(np.array([130]), 1, 16, "float32").attend(x, None, 0)
        assert np.allclose(y.get(), 1), "a tile was read too soon"
    else:
        case = next(c for c in operation_cases(Sizes((20,), 1, 200)) if c.name == "layer_norm")
        assert (report := check_case(case, "cuda")), report


@pytest.mark.parametrize(("file", "at"), BARRIERS)
def test_every_barrier_is_needed(file, at, tmp_path, monkeypatch):
    from minibert_kernels.cuda import launch

    for path in sources.FOLDER.iterdir():
        text = path.read_text(encoding="utf-8")
        text = text[:at] + text[text.index(";", at) :] if path.name == file else text
        (tmp_path / path.name).write_text(text, encoding="utf-8")
    backends.backend_named("cuda")  # its first use must see the real kernels
    run_what_uses(file)
    monkeypatch.setattr(sources, "FOLDER", tmp_path)
    launch.module.cache_clear()
    try:
        with pytest.raises((AssertionError, RuntimeError), match=r"race in shared memory|too soon"):
            run_what_uses(file)
    finally:
        launch.module.cache_clear()


def test_bfloat16_conforms_and_needs_no_loss_scale(model):
    with minibert.use("cuda", precision="mixed"):
        assert minibert.AdamW(model.to("cuda").parameters).loss_scale == 1
        assert [report for report in minibert.check_kernels("cuda") if not report] == []
        cases = operation_cases(Sizes((70, 3), heads=1, head_size=128))
        for case in (case for case in cases if case.name in ("attention", "local_attention")):
            assert check_case(case, "cuda")
        assert any(name == "attention_dkv" for name, _ in strict_cupy.device.launches[-3:])


def test_a_t4_has_float16_with_its_own_instructions(model):
    with machine.pretend_cupy(sm=75), pytest.MonkeyPatch.context() as patch:
        patch.setattr(backends.loading, "FIRST_USE_CHECKS", [])
        with pytest.raises(MinibertError, match="must be float32 or mixed or float16"):
            minibert.use("cuda", precision="tf32").__enter__()
        with minibert.use("cuda", precision="mixed"):
            assert minibert.AdamW(model.to("cuda").parameters).loss_scale > 1
            reports = [check_case(case, "cuda") for case in wide_cases()]
    assert all(report.error < 5e-3 for report in reports), reports


def test_a_window_skips_the_tiles_that_it_cannot_see():
    qkv, lengths, reads = strict_cupy.zeros((1024, 48), np.float32), np.array([1024]), []
    for reach in 1024, 8:
        with minibert.use("cuda"), execute.counting() as launches:
            minibert.ops.local_attention(qkv, lengths, 1, reach)
        reads.append(launches[-1][1]["sectors_read"])
    assert reads[1] < reads[0] / 4


def test_the_tensor_rungs_counts():
    m, k, counts = 128, 64, []
    a, b = np.random.default_rng(0).integers(-9, 9, (2, m, k)).astype(np.float32)
    for rung in ladders.matmul_mma, ladders.matmul_ldmatrix, ladders.matmul_async:
        with execute.counting() as launches:
            assert (rung(a, b.T)[0] == a @ b.T).all()
        counts.append([*launches[0][1].values()][:4])
    read, written = 2 * m * k // 16, m * m // 8
    fills, squares = 2 * m * k // 256, 8 * (k // 16) * 6  # of 16 x 16, for eight warps
    assert counts[0] == [read, written, fills + 4 * squares, 3 * 4 * squares]
    assert counts[1] == counts[2] == [read, written, fills + squares, 0]


def test_the_counted_bytes_are_those_that_the_kernels_touch():
    """`gpu.py --count` goes by the sizes of the arrays, and the executor by every access."""
    model, batch = list(wide_cases())[1].args
    with minibert.use("cuda", precision="mixed"):
        optimizer = minibert.AdamW(model.to("cuda").parameters)
        strict_cupy.device.forget()
        with execute.counting() as launches:
            hidden, backward = model.encode(batch)
            backward(hidden), optimizer.step(0.1)
    counted, touched = Counter(), Counter()
    for name, size in strict_cupy.device.launches:
        counted[name] += size
    for name, counts in launches:
        touched[name] += counts["distinct_bytes"]
    assert (
        len(touched) > 15
        and {n: (counted[n], x) for n, x in touched.items() if x > counted[n]} == {}
    )
    assert sum(counted[name] for name in touched) < 1.02 * touched.total()


@EVERY_LOSS
@pytest.mark.parametrize("precision", ["float32", "mixed"])
def test_a_step_waits_for_the_device_once(task, precision, tmp_path):
    counts = []
    with minibert.use("cuda", precision=precision):
        for steps in 1, 3:
            strict_cupy.device.forget()
            train(task, tmp_path, steps, accumulate=2)
            counts.append(len(strict_cupy.device.waits))
    assert counts[1] - counts[0] == 2


def test_the_machinery_refuses_what_a_gpu_would():
    from minibert_kernels.cuda.launch import module

    x, rows = strict_cupy.zeros((2, 4), np.float32), module("rows.cu")
    for mistake in (
        lambda: x + np.ones(4),
        lambda: np.array(x),
        lambda: rows.launch("softmax", 2, 32, x, x.T, 4),
    ):
        with pytest.raises(TypeError):
            mistake()
    with pytest.raises(RuntimeError, match="outside every argument"):
        rows.launch("softmax", 3, 32, x, x, 4)
    with pytest.raises(NotImplementedError, match="sin"):
        translate.Translation(".entry k()\n{\nsin.approx.f32 %f1, %f2;\n}\n", "k")


@pytest.mark.parametrize(
    ("error", "said"),
    [
        (RuntimeError("CUDA_ERROR_UNSUPPORTED_PTX_VERSION"), "toolkit is newer than the driver"),
        (RuntimeError("cudaErrorMemoryAllocation"), "too little free memory"),
        (ImportError("libcublas.so.13"), "library is missing"),
        (None, "first use failed.*FAILED"),
    ],
)
def test_a_failed_first_use_is_explained_and_auto_takes_the_cpu(error, said, monkeypatch, capsys):
    def broken_product(*args):
        if error:
            raise error

    monkeypatch.setattr(strict_cupy.cuda.cublas, "gemmEx", broken_product)
    with machine.pretend_cupy():
        with pytest.raises(MinibertError, match=said) as refusal, minibert.use("cuda"):
            pass
        with minibert.use("auto") as backend:
            assert backend == "cpu"
    assert str(error or "") in str(refusal.value)
    assert "Warning: The cuda backend is unavailable" in capsys.readouterr().err


def test_a_precision_has_a_first_use_of_its_own(monkeypatch):
    gemm = strict_cupy.cuda.cublas.gemmEx
    only_float32 = lambda *args: gemm(*args) if args[8] == 0 else None  # noqa: E731
    monkeypatch.setattr(strict_cupy.cuda.cublas, "gemmEx", only_float32)
    broken = minibert.use(gelu=lambda x: 1 / 0)  # which must play no part in the check
    with machine.pretend_cupy(), broken, minibert.use("cuda"):
        for _ in range(2):
            with pytest.raises(MinibertError, match=r"mixed: its first use failed.*FAILED"):
                minibert.use(precision="mixed").__enter__()


def test_without_a_driver_the_real_cupy_is_not_blamed():
    code = "import cupy; cupy.cuda.runtime.driverGetVersion = lambda: 0\n"
    code += "from minibert.cli import main; main(['info'])"
    assert "there is no NVIDIA driver" in python("-c", code).stdout


def test_the_stand_in_claims_nothing_that_cupy_lacks():
    names = ["cuda.device.get_cublas_handle"]
    names += [
        f"ndarray.{name}"
        for name in (*strict_cupy.METHODS, "mT", "base", "strides", "__cuda_array_interface__")
    ]
    names += [f"cuda.runtime.{name}" for name in vars(strict_cupy.cuda.runtime)]
    code = f"import cupy, inspect\n{'; '.join(f'cupy.{name}' for name in names)}\n"
    for name, keywords in strict_cupy.FUNCTIONS.items():
        code += f"assert set({[*keywords]}) <= set(inspect.signature(cupy.{name}).parameters)\n"
    code += "cupy.get_default_memory_pool().total_bytes, cupy.cuda.set_allocator\n"
    code += "print(cupy.cuda.runtime.CUDA_R_32F, cupy.cuda.runtime.CUDA_R_16F)"
    assert python("-c", code).stdout.split() == ["0", "2"]
