"""What this processor offers: how wide its vectors are, and how many cores we may use."""

import math
import os
import platform
from pathlib import Path

import numba
from numba.core.codegen import get_host_cpu_features

if numba.config.DISABLE_JIT:
    raise ImportError("NUMBA_DISABLE_JIT is set")


def _instruction_set() -> str:
    features = numba.config.CPU_FEATURES
    features = (get_host_cpu_features() if features is None else features).split(",")
    if "+avx512f" in features:
        return "AVX-512"
    return "AVX2" if "+avx2" in features and "+fma" in features else platform.machine()


def _usable_cores() -> int:
    if asked := os.environ.get("MINIBERT_THREADS"):
        if not asked.isdecimal() or not 1 <= int(asked) <= 1024:
            raise ValueError(f"MINIBERT_THREADS must be a number from 1 to 1024, not {asked!r}")
        return int(asked)
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    try:  # a container may see many cores but be allowed the time of a few
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text(encoding="utf-8").split()
        return min(cores, math.ceil(int(quota) / int(period)))
    except (OSError, ValueError):
        return cores


INSTRUCTIONS = _instruction_set()
IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
LANES = {"AVX-512": 16, "AVX2": 8}.get(INSTRUCTIONS, 4)  # floats in a register
WIDE = 64 if INSTRUCTIONS == "AVX-512" else 16  # floats in a row of the GEMM's register tile
THREADS = _usable_cores()
