"""Every name of Numba's that we use and that its documentation does not promise.

If one goes or changes, this import or `trial` fails, and the reference runs, with a warning.
"""

from collections.abc import Callable
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.cgutils import alloca_once, get_or_insert_function, voidptr_t
from numba.core.codegen import get_host_cpu_features
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

__all__ = [
    "alloca_once",
    "from_cache",
    "get_host_cpu_features",
    "get_or_insert_function",
    "global_compiler_lock",
    "voidptr_t",
]


def from_cache(function: Callable[..., Any], signature: Any) -> tuple[int, Any] | None:
    """The address of a function that was compiled before, and the owner of its machine code.

    Numba would first import its whole library of compilable functions, which triples the wait.
    This is only a short cut, so any failure leaves the job to the public way.
    """
    try:
        context = cpu_target.target_context
        rtsys.initialize(context)
        result = FunctionCache(function)._load_overload(signature, context)
        address = result.library.get_pointer_to_function(result.fndesc.llvm_cfunc_wrapper_name)
    except Exception:
        return None
    return (address, result) if address else None
