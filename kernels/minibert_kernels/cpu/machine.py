"""What this processor offers: its instructions, its cache, and how many cores we may use."""

import platform
from pathlib import Path

import numba
import numpy as np

from minibert_kernels.cpu.numba_private import get_host_cpu_features
from minibert_kernels.cpu.settings import asked_gemm
from minibert_kernels.launcher import usable_cores

if numba.config.DISABLE_JIT:
    raise ImportError("NUMBA_DISABLE_JIT is set")


_ASKED = numba.config.CPU_FEATURES
_FEATURES = (get_host_cpu_features() if _ASKED is None else _ASKED).split(",")


def _instruction_set() -> str:
    if "+avx512f" in _FEATURES:
        return "AVX-512"
    return "AVX2" if "+avx2" in _FEATURES and "+fma" in _FEATURES else platform.machine()


def _byte_products() -> str:
    """The instructions that multiply bytes. All of them give the same sums."""
    if "+avx512vnni" in _FEATURES and "+avx512f" in _FEATURES:
        return "VNNI"
    arm = np.show_config(mode="dicts")["SIMD Extensions"]  # LLVM does not list ARM's dot product
    if "ASIMDDP" in (*arm.get("baseline", ()), *arm.get("found", ())):
        return "sdot"
    is_whole = INSTRUCTIONS == "AVX2" or (INSTRUCTIONS == "AVX-512" and "+avx512bw" in _FEATURES)
    return INSTRUCTIONS if is_whole else "portable"


def _l2_bytes() -> int:
    """Linux says. Elsewhere, assume what most processors since 2017 have at least."""
    size = Path("/sys/devices/system/cpu/cpu0/cache/index2/size")
    return 1024 * int(size.read_text(encoding="utf-8").rstrip("K\n") if size.exists() else 512)


INSTRUCTIONS = _instruction_set()
BYTE_PRODUCTS = _byte_products()
HAS_BFLOAT16 = INSTRUCTIONS == "AVX-512" and "+avx512bf16" in _FEATURES
IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
LANES = {"AVX-512": 16, "AVX2": 8}.get(INSTRUCTIONS, 4)  # floats in a register
WIDE = 64 if INSTRUCTIONS == "AVX-512" else 16  # floats in a row of the GEMM's register tile
L2_BYTES = _l2_bytes()
THREADS = usable_cores()
# The two round differently, so the choice must not depend on a timing or on the threads.
GEMM = asked_gemm() or ("own" if "AVX" in INSTRUCTIONS else "blas")
