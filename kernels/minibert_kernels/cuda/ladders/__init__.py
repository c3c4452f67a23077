"""Three ladders of kernels. Each rung changes one thing, and each is an operation for `use`:

    with minibert.use(matmul=ladders.matmul_tiled, softmax=ladders.softmax_warp): ...

They run on a GPU if there is one, and on the emulator if not. `as_matmul` and `as_softmax` make
such an operation out of a kernel of your own. The matmul ladder's top three rungs, on the tensor
cores, are C++ and need a GPU, so they are not in `RUNGS`.
"""

from collections.abc import Callable
from typing import Any

from minibert_kernels.cuda.ladders.attention import attention_flash, attention_separate
from minibert_kernels.cuda.ladders.matmul import (
    as_matmul,
    matmul_coalesced,
    matmul_naive,
    matmul_registers,
    matmul_tiled,
)
from minibert_kernels.cuda.ladders.softmax import (
    as_softmax,
    softmax_block,
    softmax_online,
    softmax_thread,
    softmax_warp,
)
from minibert_kernels.cuda.ladders.tensor_cores import matmul_async, matmul_ldmatrix, matmul_mma

__all__ = [
    "RUNGS",
    "as_matmul",
    "as_softmax",
    "attention_flash",
    "attention_separate",
    "matmul_async",
    "matmul_coalesced",
    "matmul_ldmatrix",
    "matmul_mma",
    "matmul_naive",
    "matmul_registers",
    "matmul_tiled",
    "softmax_block",
    "softmax_online",
    "softmax_thread",
    "softmax_warp",
]

# By the operation that they replace, from the bottom up.
RUNGS: dict[str, dict[str, Callable[..., Any]]] = {
    "matmul": {
        "naive": matmul_naive,
        "coalesced": matmul_coalesced,
        "tiled": matmul_tiled,
        "registers": matmul_registers,
    },
    "softmax": {
        "thread": softmax_thread,
        "block": softmax_block,
        "warp": softmax_warp,
        "online": softmax_online,
    },
    "attention": {"separate": attention_separate, "flash": attention_flash},
}
