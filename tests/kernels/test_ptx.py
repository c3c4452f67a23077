"""What can be shown about the CUDA kernels with compilers alone, and that the showing can fail."""

import re

import numpy as np
import pytest

import minibert
from minibert import MinibertError, backends
from minibert.gradcheck.cases import Sizes, operation_cases
from minibert.gradcheck.conformance import check_case
from minibert_kernels.cuda import ladders
from tests.helpers import ROOT, python
from tests.kernels.ptx import compilers, machine, strict_cupy, translate
from tests.kernels.shared import EVERY_LOSS, train

pytestmark = pytest.mark.ptx
SOURCES = ROOT / "kernels/minibert_kernels/cuda/source"
BARRIERS = [
    (path.name, match.start())
    for path in sorted(SOURCES.iterdir())
    for match in re.finditer(r"__sync(threads|warp)\(\);", path.read_text(encoding="utf-8"))
]


@pytest.fixture(scope="module", autouse=True)
def device():
    with machine.pretend_gpu():
        yield


def every_ptx(sm):
    from minibert_kernels.cuda.launch import source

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
    codes = [source("rows.cu"), source("adamw.cu")]
    codes += [source("attention.cu", D=64, MIXED=mixed) for mixed in (0, 1)]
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
    assert kernels == 35


@pytest.mark.parametrize(("file", "at"), BARRIERS)
def test_every_barrier_is_needed(file, at, tmp_path, monkeypatch):
    from minibert_kernels.cuda import launch

    for path in SOURCES.iterdir():
        text = path.read_text(encoding="utf-8")
        text = text[:at] + text[text.index(";", at) :] if path.name == file else text
        (tmp_path / path.name).write_text(text, encoding="utf-8")
    backends.backend_named("cuda")  # its first use must see the real kernels
    monkeypatch.setattr(launch, "_SOURCE", tmp_path)
    name = "attention" if file == "attention.cu" else "layer_norm"
    sizes = Sizes((20,), heads=1, head_size=8 if name == "attention" else 200)
    launch.module.cache_clear()
    try:
        report = check_case(next(c for c in operation_cases(sizes) if c.name == name), "cuda")
    finally:
        launch.module.cache_clear()
    assert "race in shared memory" in str(report)


@EVERY_LOSS
@pytest.mark.parametrize("precision", ["float32", "mixed"])
def test_a_step_waits_for_the_device_once(task, precision, tmp_path):
    counts = []
    with minibert.use("cuda", precision=precision):
        for steps in 1, 3:
            strict_cupy.waits.clear()
            train(task, tmp_path, steps, accumulate=2)
            counts.append(len(strict_cupy.waits))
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

    machine.forget_the_backends(monkeypatch)
    monkeypatch.setattr(strict_cupy.cuda.cublas, "gemmEx", broken_product)
    with pytest.raises(MinibertError, match=said), minibert.use("cuda"):
        pass
    with minibert.use("auto") as backend:
        assert backend == "cpu"
    assert "Warning: The cuda backend is unavailable" in capsys.readouterr().err


def test_without_a_driver_the_real_cupy_is_not_blamed():
    code = "import cupy; cupy.cuda.runtime.driverGetVersion = lambda: 0\n"
    code += "from minibert.cli import main; main(['info'])"
    assert "there is no NVIDIA driver" in python("-c", code).stdout


def test_the_stand_in_claims_nothing_that_cupy_lacks():
    names = ["cuda.device.get_cublas_handle"]
    names += [
        f"ndarray.{name}" for name in (*strict_cupy.METHODS, "mT", "__cuda_array_interface__")
    ]
    names += [f"cuda.runtime.{name}" for name in vars(strict_cupy.cuda.runtime)]
    code = f"import cupy, inspect\n{'; '.join(f'cupy.{name}' for name in names)}\n"
    for name, keywords in strict_cupy.FUNCTIONS.items():
        code += f"assert set({[*keywords]}) <= set(inspect.signature(cupy.{name}).parameters)\n"
    code += "print(cupy.cuda.runtime.CUDA_R_32F, cupy.cuda.runtime.CUDA_R_16F)"
    assert python("-c", code).stdout.split() == ["0", "2"]
