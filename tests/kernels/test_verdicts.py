"""The emulator gives each sample its verdict, and serves the host's side of a program."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from minibert_kernels.emulator import scheduler
from minibert_kernels.gpu import KernelFault, NotEmulated, cuda, emulate, emulating
from tests.kernels.samples import SAMPLES
from tests.kernels.samples.right import negate
from tests.kernels.samples.sample import blank, ramp


def samples(keep):
    return pytest.mark.parametrize("sample", [s for s in SAMPLES if keep(s.verdict)], ids=str)


@pytest.fixture(autouse=True)
def with_little_patience(monkeypatch):
    monkeypatch.setattr(scheduler, "_PATIENCE", 20_000)
    monkeypatch.setattr(scheduler, "_MOST_STEPS", 60_000)
    with emulating():
        yield


@samples(lambda verdict: verdict == "right")
def test_a_right_kernel_gives_its_result(sample):
    result = sample.emulated()[-1]
    wanted = np.broadcast_to(sample.gives, result.shape)
    if result.dtype.kind == "f":
        assert_allclose(result, wanted, rtol=1e-6)  # a NaN passes only where one is wanted
    else:
        assert result.tolist() == wanted.tolist()


@samples(lambda verdict: verdict not in ("right", "not emulated"))
def test_a_wrong_kernel_has_its_fault(sample):
    with pytest.raises(KernelFault) as caught:
        sample.emulated()
    kind = "error" if sample.verdict == "uncompilable" else sample.verdict
    faults = [fault for fault in caught.value.launch.faults if fault.kind == kind]
    assert any(sample.says in fault.message for fault in faults), caught.value
    assert ("Numba would not compile" in faults[0].message) == (sample.verdict == "uncompilable")
    code = sample.kernel.py_func.__code__
    assert faults[0].line in {line for *_, line in code.co_lines()}


@samples(lambda verdict: verdict == "not emulated")
def test_what_the_emulator_lacks_is_named_and_is_no_fault(sample):
    with pytest.raises(NotEmulated, match="its own limit") as caught:
        sample.emulated()
    assert sample.says in str(caught.value)


def test_print_formats_as_printf_does(capsys):
    next(sample for sample in SAMPLES if "'x is'" in str(sample)).emulated()
    assert capsys.readouterr().out == "x is 1.000000 1 True (4, 4)\n"


def test_streams_forall_and_pinned_memory():
    stream, y = cuda.stream(), cuda.pinned_array(5, np.float32)
    with stream.auto_synchronize():
        on_device = cuda.device_array_like(y, stream)
        negate.forall(5, stream=stream)(cuda.to_device(ramp(5), stream), on_device)
        negate.forall(0)(on_device, on_device[::-1])
        cuda.event().record(stream)
        on_device.copy_to_host(y, stream=stream)
    assert_array_equal(y, -ramp(5))


def test_a_device_array_knows_which_of_its_parts_have_values():
    x = cuda.device_array((3, 2), np.float32)
    x[0].copy_to_device(ramp(2))
    x[1, 0] = 7
    negate[1, 3](x.ravel(), y := blank(3))
    assert y.tolist() == [0, -1, -7] and x[1, 0] == 7
    x[0] = x[2]
    for unwritten in x[0], x[1, 1:], x[2]:
        (fault,) = emulate(negate, 1, 1, unwritten, y).faults
        assert fault.kind == "uninitialised"
    with pytest.raises(TypeError, match="float32 and float64"):
        x.copy_to_host(np.zeros((3, 2)))
    with pytest.raises(ValueError, match="one shape"):
        x.copy_to_device(ramp(5))


@pytest.mark.parametrize(
    ("use", "name"),
    [
        (lambda: cuda.reduce, "cuda.reduce"),
        (lambda: cuda.random, "cuda.random"),
        (lambda: cuda.event().elapsed_time, "elapsed_time"),
        (lambda: negate.inspect_asm, "inspect_asm"),
        (lambda: negate[2**20, 1024](ramp(1), ramp(1)), "1,073,741,824 threads"),
        (lambda: negate[1, 1](np.zeros(1, "f4, i4"), ramp(1)), "arrays of"),
    ],
)
def test_what_the_host_lacks_is_named(use, name):
    with pytest.raises(NotEmulated, match=name):
        use()


def test_source_that_was_edited_after_it_ran_is_not_held_against_a_kernel(tmp_path):
    text, path = "def first(y):\n    y[0] = 1\n", tmp_path / "edited.py"
    path.write_text(text.replace("0", "0.5"), encoding="utf-8")
    exec(compile(text, str(path), "exec"), names := {})
    assert not emulate(cuda.jit(names["first"]), 1, 1, blank(1)).faults


def test_a_list_is_no_argument():
    (fault,) = emulate(negate, 1, 1, [1.0], blank(1)).faults
    assert "argument x is a list" in fault.message


def test_a_kernel_keeps_the_globals_of_its_first_launch():
    def fill(y):
        y[0] = value

    value, kernel = 1, cuda.jit(fill)
    kernel[1, 1](y := blank(3))
    value = 2
    kernel[1, 1](y[1:])
    cuda.jit(fill)[1, 1](y[2:])
    assert y.tolist() == [1, 1, 2]
