"""The kernels for AVX-512, whether or not this processor has it: their sums, and their loops."""

import platform
import re

import pytest

from tests.helpers import python

pytestmark = pytest.mark.slow
SKYLAKE = "+avx2,+fma,+avx512f,+avx512bw,+avx512vl,+avx512dq"
ZEN_4 = SKYLAKE + ",+avx512vnni,+avx512bf16"


@pytest.mark.parametrize(
    ("features", "precision", "instruction"),
    [(SKYLAKE, "int8", "pmaddubs"), (ZEN_4, "int8", "vpdpbusd"), (ZEN_4, "mixed", "dpbf16ps")],
    ids=["int8", "VNNI", "bfloat16"],
)
def test_they_conform_in_emulation(features, precision, instruction, tmp_path):
    check = "kernels", "check", "--backend", "cpu", "--precision", precision
    said = python("-m", "tests.kernels.as_avx512", features, *check, NUMBA_CACHE_DIR=str(tmp_path))
    assert instruction in said.stdout and re.search(r"\b(\d+) of \1 checks pass", said.stdout)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs LLVM's x86 target")
def test_their_innermost_loops_keep_the_sums_in_registers(tmp_path):
    code = """
from minibert_kernels.cpu import compiler, mixed, quantized
for kernel in mixed._GEMM.by_blocks, quantized._multiply:
    kernel.compile()
    print(compiler._alive[-1]._library.get_asm_str())
"""
    target = {"NUMBA_CPU_NAME": "cooperlake", "NUMBA_CPU_FEATURES": ZEN_4}
    assembly = python("-c", code, NUMBA_CACHE_DIR=str(tmp_path), **target).stdout
    loops = [
        body for _, body in re.findall(r"^(\.LBB\w+):\n((?:\t.*\n)*?)\tj\w+\t\1$", assembly, re.M)
    ]
    for instruction in "vdpbf16ps", "vpdpbusd":
        longest = max(loops, key=lambda loop: loop.count(instruction))
        assert len(re.findall(rf"{instruction}.*%zmm", longest)) >= 24
        assert not re.search(r"\(%r[sb]p\b.*%zmm|%zmm.*\(%r[sb]p\b", longest)
