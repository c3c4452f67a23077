"""The emulator finds no fault in our kernels, finds the ones planted in them, and counts right."""

import numpy as np
import pytest

import minibert
from minibert.gradcheck.cases import Sizes
from minibert_kernels import gpu
from minibert_kernels.cuda import ladders
from minibert_kernels.cuda.ladders import flash
from minibert_kernels.gpu import cuda, emulate, emulating, float32
from tests.helpers import assert_close, python
from tests.kernels.samples.planted import EVERY_PLANTED, run_planted
from tests.kernels.samples.right import rotate_and_add, transpose_through
from tests.kernels.shared import EVERY_LOSS, EVERY_RUNG, assert_rung_conforms, losses, train

RAGGED = {
    "matmul": Sizes((1, 2), heads=1, head_size=17, wide=66),
    "softmax": Sizes((1, 2), heads=1, wide=70, spread=8),
    "attention": Sizes((34, 1), heads=1, head_size=3, spread=10),
}


@EVERY_RUNG
def test_rungs(operation, rung):
    with emulating(count=False) as launches:
        sizes = Sizes((3, 2), 2, 3) if rung == "separate" else RAGGED[operation]
        assert_rung_conforms(operation, rung, sizes)
    assert launches and not any(launch.faults for launch in launches)


@EVERY_LOSS
@pytest.mark.slow
def test_training_follows_the_reference(task, tmp_path):
    wanted = losses(train(task, tmp_path, 2, layers=1))
    with minibert.use("emulator"):
        assert_close(losses(train(task, tmp_path, 2, layers=1)), wanted, 1e-4)


@EVERY_PLANTED
def test_planted_faults(rung, right, wrong, kind, tmp_path):
    with emulating(), pytest.raises(gpu.KernelFault) as caught:
        run_planted(rung, right, wrong, tmp_path)
    fault = next(fault for fault in caught.value.launch.faults if fault.kind == kind)
    if kind != "launch":
        assert "thread (" in fault.message and f"mine.py, line {fault.line}: " in fault.message


def test_atomics_and_syncwarp_are_no_race_and_new_device_arrays_are_uninitialised():
    with emulating():
        total = cuda.to_device(np.zeros(1, np.float32))
        rotate_and_add[2, 32](total)
        assert total.copy_to_host() == [2 * 496]
        (fault,) = emulate(rotate_and_add, 1, 32, cuda.device_array(1, float32)).faults
    assert fault.kind == "uninitialised"


def test_a_kernel_from_numbas_own_decorator(tmp_path):
    (tmp_path / "mine.py").write_bytes(
        b"import numpy, minibert_kernels.gpu as gpu\nfrom numba import cuda\n"
        b"@cuda.jit\ndef fill(x):\n    x[cuda.grid(1)] = 7\n"
        b"x = numpy.zeros(3)\nprint(gpu.emulate(fill, 1, 4, x).faults[0].kind, x)"
    )
    assert python(tmp_path / "mine.py").stdout == "out of bounds [7. 7. 7.]\n"


def counted(rung, *args):
    with emulating() as launches:
        rung(*args)
    return launches


def test_what_each_matmul_rung_saves():
    """docs/kernels.md derives these. A sector is 8 floats, and a warp is 32 threads."""
    m, n, k = 64, 64, 16
    a, b, warps = np.ones((m, k), np.float32), np.ones((k, n), np.float32), m * n // 32
    wanted = {  # sectors read, sectors written, shared requests
        "naive": (warps * k * (32 + 1), warps * 32, 0),
        "coalesced": (warps * k * (1 + 4), warps * 4, 0),
        "tiled": (2 * m * n * k // 16 // 8, warps * 4, warps * (2 * k + 2)),
        "registers": (2 * m * n * k // 64 // 8, warps * 4, warps // 16 * (8 * k + 8)),
    }
    for name, rung in ladders.RUNGS["matmul"].items():
        (launch,) = counted(rung, a, b)
        assert (launch.sectors_read, launch.sectors_written, launch.shared_requests) == wanted[name]
        assert launch.bank_conflicts == 0


def test_what_each_softmax_rung_saves():
    x = np.ones((32, 128), np.float32)
    wanted = {  # sectors read, sectors written, barriers
        "thread": (3 * x.size, x.size, 0),
        "block": (3 * x.size // 8, x.size // 8, len(x) * 2 * (6 + 2)),
        "warp": (3 * x.size // 8, x.size // 8, 0),
        "online": (2 * x.size // 8, x.size // 8, 0),
    }
    for name, rung in ladders.RUNGS["softmax"].items():
        (launch,) = counted(rung, x)
        assert (launch.sectors_read, launch.sectors_written, launch.barriers) == wanted[name]


def test_flash_attention_writes_no_scores():
    t, d = 64, 8
    args = np.ones((t, 3 * d), np.float32), np.array([t]), 1
    separate, (fused,) = (
        counted(ladders.attention_separate, *args),
        counted(ladders.attention_flash, *args),
    )
    assert sum(launch.sectors_written for launch in separate) == (2 * t * t + t * d) // 8
    assert fused.sectors_written == (t * d + 2 * t) // 8
    blocks = t // flash.TILE
    # Q once, K and V for each block, the dropout keys, and each block's two bounds.
    assert fused.sectors_read == (t * d + blocks * 2 * t * d + t) // 8 + 2 * blocks
    assert fused.bank_conflicts < fused.shared_requests / 50


@pytest.mark.parametrize(("width", "conflicts"), [(32, 32 * 31), (33, 0)])
def test_padding_removes_bank_conflicts_and_can_be_drawn(width, conflicts, tmp_path):
    x, y = np.arange(1024, dtype=np.float32).reshape(32, 32), np.zeros((32, 32), np.float32)
    launch = emulate(transpose_through(width), 1, (32, 32), x, y)
    assert (y == x.T).all() and launch.bank_conflicts == conflicts
    titles = [axes.get_title("left") for axes in gpu.draw_accesses(launch).axes]
    assert titles[2].endswith(f"{conflicts // 32 + 1} turn(s)")


def test_without_cupy_the_cuda_backend_says_what_to_install(folder):
    code = "import sys; sys.modules['cupy'] = None; from minibert.cli import main; main(['info'])"
    assert "CuPy is not installed, or does not load; in minibert" in python("-c", code).stdout


@pytest.mark.parametrize("has_driver", [True, False])
def test_emulating_beside_a_driver_is_not_silent(has_driver, monkeypatch, capsys):
    def broken():
        raise OSError("libnvvm.so is missing")

    monkeypatch.setattr(gpu, "_numba_cuda", broken)
    monkeypatch.setattr("shutil.which", lambda name: has_driver)
    assert not gpu.has_gpu.__wrapped__()
    assert ("libnvvm.so is missing" in capsys.readouterr().err) == has_driver
