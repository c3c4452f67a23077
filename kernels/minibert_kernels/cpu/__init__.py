"""The `cpu` backend: Numba kernels for float32, with `mixed` for bfloat16 and `quantized` for int8.

Read `tiles` and `gemm` first, then any of the fused kernels. `simd`, `threads`, `launch`,
`compiler`, `numba_private` and `buffers` are the machinery beneath them.
"""

import functools

from minibert_kernels.backend import Backend
from minibert_kernels.cpu.settings import asked_gemm
from minibert_kernels.launcher import usable_cores


def load() -> Backend:
    usable_cores()  # each of these raises a ValueError for a mistake in the user's settings
    asked_gemm()
    backend = _compiled()
    if isinstance(backend, str):
        raise ImportError(backend)
    return backend


@functools.cache
def _compiled() -> Backend | str:
    """The backend, or why not. A Numba that has changed beneath us can fail in any way."""
    try:
        import numba
    except ImportError as error:
        return f"Numba does not load ({error})."
    try:
        from minibert_kernels.cpu import backend, trial

        trial.run()
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".splitlines()[0][:200]
        return f"its kernels do not compile with Numba {numba.__version__} ({cause})."
    return backend.Cpu()
