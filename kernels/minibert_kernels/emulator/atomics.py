"""`cuda.atomic`. Each function updates one element, and returns what was there before."""

from collections.abc import Callable
from typing import Any

from minibert_kernels.emulator.arrays import OUTSIDE, Traced
from minibert_kernels.emulator.bytecode import caller, while_loop
from minibert_kernels.emulator.numbers import Constant, FromTheEnd, Int64, cast, describe, plain
from minibert_kernels.emulator.report import Mistake, uncompilable
from minibert_kernels.emulator.threads import Wait
from minibert_kernels.emulator.watcher import Watcher

_UNSIGNED = "uint32", "uint64"
_INTEGERS = "int32", "int64", *_UNSIGNED
_ALL = "float32", "float64", *_INTEGERS
# The types that each takes, and the new value.
_UPDATES: dict[str, tuple[tuple[str, ...], Callable[..., Any]]] = {
    "add": (_ALL, lambda old, x: old + x),
    "sub": (_ALL, lambda old, x: old - x),
    "max": (_ALL, lambda old, x: x if x > old else old),
    "min": (_ALL, lambda old, x: x if x < old else old),
    "nanmax": (_ALL, lambda old, x: x if x > old or old != old else old),
    "nanmin": (_ALL, lambda old, x: x if x < old or old != old else old),
    "and_": (_INTEGERS, lambda old, x: old & x),
    "or_": (_INTEGERS, lambda old, x: old | x),
    "xor": (_INTEGERS, lambda old, x: old ^ x),
    "exch": (_INTEGERS, lambda old, x: x),
    "cas": (_INTEGERS, lambda old, expected, x: x if old == expected else old),
    "inc": (_UNSIGNED, lambda old, limit: 0 if old >= limit else old + 1),
    "dec": (_UNSIGNED, lambda old, limit: limit if old == 0 or old > limit else old - 1),
}


def atomics(watcher: Watcher, wait: Callable[[Wait], Any]) -> dict[str, Callable[..., Any]]:
    def update(name: str, array: Any, index: Any, *operands: Any) -> Any:
        types, combine = _UPDATES[name]
        index = _checked(name, types, array, index)
        operands = tuple(plain(cast(array.kind, operand)) for operand in operands)
        if (address := array.address(index)) == OUTSIDE:
            return array.kind(0)
        array.record(address, "atomic")
        old, site = array.data.item(index), caller()
        array.data[index] = new = plain(cast(array.kind, combine(old, *operands)))
        history = array.memory.histories[address]
        watcher.hand_over(history, site.result_is_used)
        if name == "cas" and site.result_is_used:
            watcher.excuse_reads(history)
        if new == old and site.result_is_used and while_loop():
            wait(Wait(site, "nobody"))  # it may be waiting for a lock or a flag
        return array.kind(old)

    def with_one_operand(name: str) -> Callable[..., Any]:
        def atomic(*args: Any) -> Any:
            if len(args) != 3:
                raise uncompilable(f"cuda.atomic.{name} without (array, index, value)")
            return update(name, *args)

        return atomic

    return {name: with_one_operand(name) for name in _UPDATES} | {
        "cas": lambda array, index, old, value: update("cas", array, index, old, value),
        "compare_and_swap": lambda array, old, value: update("cas", array, 0, old, value),
    }


def _checked(name: str, types: tuple[str, ...], array: Any, index: Any) -> tuple[Any, ...]:
    if not isinstance(array, Traced):
        raise uncompilable(f"cuda.atomic.{name} on {describe(array)}; give an array and an index")
    if array.kind.name not in types:
        raise uncompilable(f"cuda.atomic.{name} on {array.kind.name}; it takes {', '.join(types)}")
    if array.memory.space == "local":
        raise Mistake("error", "an atomic needs global or shared memory, and this array is local.")
    indices, ndim = index if type(index) is tuple else (index,), array.data.ndim
    if len(indices) != ndim or (ndim == 1 and type(index) is tuple):
        wanted = "one integer" if ndim == 1 else f"a tuple of {ndim}"
        raise uncompilable(f"this index of cuda.atomic.{name}; {array.name} needs {wanted}")
    return tuple(i if type(i) in (Constant, FromTheEnd) else cast(Int64, i) for i in indices)
