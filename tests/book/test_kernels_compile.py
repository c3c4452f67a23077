"""The emulator checks types only on the lines that run, so here the chapters meet a compiler."""

import re

import numpy as np
import pytest

import minibert
from minibert_kernels import gpu
from tests.helpers import ROOT, small_pretrained
from tests.kernels.ptx import compilers, machine

pytestmark = pytest.mark.ptx


def text_of(chapter):
    return next(ROOT.glob(f"notebooks/sources/{chapter}_*")).read_text(encoding="utf-8")


@pytest.mark.parametrize("chapter", [14, 15])
def test_a_chapter_passes_its_own_checks_as_executed_ptx(chapter, monkeypatch):
    emulate, names = gpu.emulate, {}

    def also_compiled(kernel, grid, block, *args):
        launch = emulate(kernel, grid, block, *args)
        if not launch.faults:
            args[-1][...] = np.nan
            kernel[grid, block](*args)
        return launch

    monkeypatch.setattr(gpu, "emulate", also_compiled)
    monkeypatch.setattr("minibert.book.setup", lambda: None)
    monkeypatch.setattr(minibert, "load", lambda _: small_pretrained(hidden_size=64, heads=1))
    machine.launched.clear()
    with machine.pretend_gpu():
        for cell in re.findall(r"```python\n(?!# Drawing)(.*?)```", text_of(chapter), re.DOTALL):
            exec(cell.replace("add[2, 4]", "add[2, 32]"), names)  # the executor needs whole warps
        kernels = {kernel for kernel, _ in machine.launched}
        assert len(kernels) == text_of(chapter).count("@cuda.jit\n")
        assert not any(".f64" in compilers.numba_to_ptx(*each) for each in machine.launched)


def test_the_raw_kernel_compiles():
    source = re.search(r'SOURCE = """(.*?)"""', text_of(16), re.DOTALL)[1]
    assert ".entry bias_relu" in compilers.cpp_to_ptx(source)
