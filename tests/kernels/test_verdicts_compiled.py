"""The emulator's verdicts are those of Numba's compiler, and its numbers those of the PTX."""

from contextlib import nullcontext

import pytest
from numpy.testing import assert_allclose

from minibert_kernels.emulator import scheduler
from minibert_kernels.gpu import KernelFault, NotEmulated
from tests.kernels.ptx import compilers, execute, machine
from tests.kernels.samples import SAMPLES
from tests.kernels.samples.planted import EVERY_PLANTED, run_planted

pytestmark = pytest.mark.ptx


@pytest.fixture(scope="module", autouse=True)
def device():
    with machine.pretend_gpu(), compilers.compiling_for():
        yield


def emulator_compiles(sample):
    try:
        sample.emulated()
    except KernelFault as fault:
        return "Numba would not compile" not in str(fault)
    except NotEmulated:
        pass  # which says that the kernel is not to blame
    return True


def refusal_by_numba(sample):
    import numba

    try:
        compilers.numba_to_ptx(sample.kernel._compiled, tuple(map(numba.typeof, sample.args)))
    except Exception as error:  # Numba refuses with a dozen kinds, KeyError among them
        return error
    return None


@pytest.mark.parametrize("sample", SAMPLES, ids=str)
def test_the_emulator_refuses_what_numba_does(sample, monkeypatch):
    monkeypatch.setattr(scheduler, "_MOST_STEPS", 1000)
    refusal = refusal_by_numba(sample)
    assert emulator_compiles(sample) == (refusal is None), refusal


@pytest.mark.parametrize(
    "sample", [s for s in SAMPLES if s.verdict == "right" and s.executed], ids=str
)
def test_a_right_kernel_gives_the_same_numbers(sample):
    sample.kernel[sample.shape](*(args := sample.fresh_args()))
    for executed, emulated in zip(args, sample.emulated()):
        if hasattr(executed, "dtype") and executed.dtype.kind == "f":
            assert_allclose(emulated, executed, rtol=1e-6)
        elif hasattr(executed, "dtype"):
            assert emulated.tolist() == executed.tolist()


@EVERY_PLANTED
def test_a_planted_fault_compiles_unless_it_is_an_error(
    rung, right, wrong, kind, tmp_path, monkeypatch
):
    from numba.core.errors import TypingError

    launched = []
    monkeypatch.setattr(execute, "launch", lambda ptx, *_: launched.append(ptx))
    with pytest.raises(TypingError) if kind == "error" else nullcontext():
        run_planted(rung, right, wrong, tmp_path)
    assert len(launched) == (kind != "error")
