"""The `emulator` backend: the ladders' top rungs, emulated. For small models, and for study."""

import functools
from collections.abc import Callable
from types import MappingProxyType
from typing import Any

import greenlet

from minibert_kernels.backend import Backend
from minibert_kernels.cuda import ladders
from minibert_kernels.gpu import emulating


def _emulated(operation: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(operation)
    def run(*args: Any, **kwargs: Any) -> Any:
        with emulating(count=False):
            result = operation(*args, **kwargs)
        if isinstance(result, tuple) and callable(result[-1]):
            return result[0], _emulated(result[1])
        return result

    return run


KERNELS = {name: _emulated([*rungs.values()][-1]) for name, rungs in ladders.RUNGS.items()}


class Emulator(Backend):
    name = "emulator"
    kernels = MappingProxyType({"float32": KERNELS})
    emulated = True
    keeps_attention_weights = False

    def describe(self) -> str:
        return f"the CUDA ladders' top rungs, emulated with greenlet {greenlet.__version__}"
