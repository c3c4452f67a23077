"""Give the numbers that are written in a kernel the types that Numba gives them."""

import dis
import functools
from types import CodeType
from typing import Any

import numpy as np

from minibert_kernels.emulator.numbers import TYPES, Constant, UInt64
from minibert_kernels.emulator.report import NotEmulated, uncompilable


class _Template(str):
    """A string that looks as though it is to be formatted."""

    def format(self, *_: Any, **__: Any) -> Any:
        raise uncompilable("a formatted string; give print() its values one by one")

    __mod__ = format


def typed_number(value: Any, integer: Any) -> Any:
    """With the type that Numba gives it. What is not a number stays as it is."""
    if isinstance(value, np.generic):
        if value.dtype.name not in TYPES:
            raise NotEmulated(f"values of {value.dtype}")
        return TYPES[value.dtype.name](value.item())
    if type(value) is int:
        if not -(2**63) <= value < 2**64:
            raise uncompilable(f"{value}, which has more than 64 bits")
        return integer(value) if value < 2**63 else UInt64(value)
    return (
        TYPES[np.dtype(type(value)).name](value) if type(value) in (bool, float, complex) else value
    )


@functools.lru_cache(maxsize=256)  # by its id too: equal code may come from different files
def typed_code(_: int, code: CodeType) -> CodeType:
    """The same code, whose constants have Numba's types."""

    def typed(value: Any) -> Any:
        if isinstance(value, CodeType):
            return typed_code(id(value), value)
        if isinstance(value, str) and ("%" in value or "{" in value):
            return _Template(value)
        return tuple(map(typed, value)) if type(value) is tuple else typed_number(value, Constant)

    # From Python 3.14, a small integer is part of its instruction. Make it a constant again.
    small: dict[Any, int] = {}
    instructions = bytearray(code.co_code)
    for load in dis.get_instructions(code):
        if load.opname == "LOAD_SMALL_INT":
            place = small.setdefault(load.arg, len(code.co_consts) + len(small))
            if place > 255:
                raise NotEmulated("a function with over 256 constants", "Split it.")
            instructions[load.offset : load.offset + 2] = dis.opmap["LOAD_CONST"], place
    return code.replace(co_consts=typed((*code.co_consts, *small)), co_code=bytes(instructions))
