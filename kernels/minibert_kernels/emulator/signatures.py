"""Hold a function to the types that it was declared with, as in `@cuda.jit("void(float32[:])")`."""

import functools
from collections.abc import Callable
from typing import Any

from minibert_kernels.emulator.arrays import Traced
from minibert_kernels.emulator.functions import Cast
from minibert_kernels.emulator.numbers import TYPES, describe
from minibert_kernels.emulator.report import uncompilable


def with_signature(function: Callable[..., Any], signature: Any) -> Callable[..., Any]:
    if isinstance(signature, list):  # of several, the one that fits is what would be inferred
        signature = signature[0] if len(signature) == 1 else None
    if signature is None:
        return function
    if isinstance(signature, str):
        try:
            from numba import types

            signature = eval(signature, dict(vars(types)))  # which is how Numba reads it
        except ImportError:  # the emulator itself needs no Numba, and can infer the types
            return function
        except (NameError, SyntaxError) as error:
            raise uncompilable(f"the signature {signature!r}: {error}") from None
    wanted = signature if isinstance(signature, tuple) else getattr(signature, "args", (signature,))
    result = str(getattr(signature, "return_type", None))

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        if len(args) != len(wanted):
            raise uncompilable(f"{len(args)} argument(s) for a signature of {len(wanted)}")
        value = function(*map(_converted, args, wanted))
        return Cast(result)(value) if result in TYPES else value

    return call


def _converted(value: Any, wanted: Any) -> Any:
    if hasattr(wanted, "ndim"):
        given = describe(value)
        if isinstance(value, Traced):
            given = f"a {value.data.ndim}-D array of {value.data.dtype}"
        if given != (declared := f"a {wanted.ndim}-D array of {wanted.dtype}"):
            raise uncompilable(f"{given} where the signature has {declared}")
    return Cast(str(wanted))(value) if str(wanted) in TYPES else value
