"""The functions of Python, `math` and NumPy that a kernel may call, as Numba compiles them."""

import builtins
import functools
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from ctypes import c_float
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from minibert_kernels.emulator.numbers import (
    TYPES,
    Bool,
    Complex,
    Constant,
    Float32,
    Float64,
    Int32,
    Int64,
    Real,
    Undefined,
    by_types,
    cast,
    common_type,
    describe,
    plain,
)
from minibert_kernels.emulator.report import Mistake, NotEmulated, uncompilable
from minibert_kernels.emulator.steps import step

_LONGEST_RANGE = 2**24
_OF_ONE_FLOAT = """acos acosh asin asinh atan atanh ceil cos cosh degrees erf erfc exp exp2 expm1
    fabs floor gamma lgamma log log10 log1p log2 radians sin sinh sqrt tan tanh trunc"""
_OF_TWO_FLOATS = "atan2 copysign fmod hypot nextafter pow remainder"
# NumPy's, each with its twin in math.
_ANGLES = "sin", "cos", "tan", "sinh", "cosh", "tanh"
_UFUNCS = {name: name for name in (*_ANGLES, "log", "log2", "log10", "hypot", "isnan")}
_UFUNCS |= {f"arc{name}": f"a{name}" for name in (*_ANGLES, "tan2")}
_NUMPY_NAMES = {twin: name for name, twin in _UFUNCS.items()} | {
    "pow": "power",
    "remainder": "fmod",
}
_cast_once = functools.lru_cache(maxsize=256)(cast)


@dataclass(frozen=True)
class Cast:
    """What `float32`, or an array's `dtype`, is in a kernel."""

    name: str
    kind = property(lambda self: TYPES[self.name])
    type = property(lambda self: self)

    def __call__(self, value: Any) -> Any:
        if type(value) is Constant:  # as in float32(0)
            return _cast_once(TYPES[self.name], +value)
        return value if isinstance(value, Undefined) else cast(TYPES[self.name], value)


def dtype_name(dtype: Any) -> str:
    name = dtype.name if isinstance(dtype, Cast) else dtype
    if not isinstance(name, str) or name not in TYPES:
        raise uncompilable("an array of that dtype; give one such as float32 or int32")
    return name


def of_numbers(function: Callable[..., Any]) -> Callable[..., Any]:
    """Refuse anything else as an argument. An undefined argument gives an undefined result."""

    def checked(*args: Any) -> Any:
        for arg in args:
            if not isinstance(arg, (int, float, complex)):
                return arg if type(arg) is Undefined else plain(arg)
        return function(*args)

    return checked


@by_types
def float_type(*kinds: Any) -> Any:
    return kind if issubclass(kind := common_type(*kinds), Real) else Float64


def _math(name: str, arguments: int) -> Callable[..., Any]:
    """Even `floor` gives a float, and nothing raises: exp(1000) is inf, and sqrt(-1) is NaN."""
    function = getattr(math, name)

    def call(*args: Any) -> Any:
        if len(args) != arguments:
            raise uncompilable(f"math.{name} with {len(args)} argument(s)")
        typed_by = (
            args[:1] if name == "ldexp" or (name == "pow" and type(args[1]) is Int32) else args
        )
        try:
            value = function(*args)
        except (OverflowError, ValueError):
            with np.errstate(all="ignore"):
                twin = getattr(
                    np, _NUMPY_NAMES.get(name, name), lambda _: math.inf
                )  # gamma has none
                value = float(twin(float(args[0]), *map(plain, args[1:])))
        return cast(float_type(*map(type, typed_by)), value)

    checked = of_numbers(call)

    def call_quickly(*args: Any) -> Any:
        if arguments == len(args) == 1 and type(args[0]) is Float32:  # the usual case
            with suppress(OverflowError, ValueError):
                return Float32(c_float(function(*args)).value)
        return checked(*args)

    return call_quickly


def _extreme(choose: Callable[..., Any]) -> Callable[..., Any]:
    @of_numbers
    def of_several(*values: Any) -> Any:
        numbers = [x for x in map(plain, values) if x == x]  # a NaN loses
        return cast(common_type(*map(type, values)), choose(numbers, default=math.nan))

    def extreme(*values: Any) -> Any:
        if len(values) == 2 and type(values[0]) is type(values[1]) is Float32:  # the usual case
            a, b = map(float, values)
            return Float32(b if a != a else choose(a, b))
        return of_several(*(tuple(values[0]) if len(values) == 1 else values))

    return extreme


def _keeping_nan(extreme: Callable[..., Any]) -> Callable[..., Any]:
    return of_numbers(lambda a, b: a + b if math.isnan(a) or math.isnan(b) else extreme(a, b))


def _range(*bounds: Any) -> Iterable[Any]:
    try:
        turns = range(*bounds)
    except TypeError:  # Numba takes floats too
        turns = range(*(cast(Int64, bound) for bound in bounds))
    except ValueError:
        raise Mistake("error", "a range has a step of 0.") from None
    short = len(turns) <= 256
    step(1 + len(turns) if short else 256)
    return _short_range(turns) if short else _LongRange(turns)


@functools.lru_cache(maxsize=1024)
def _short_range(turns: range) -> tuple[Any, ...]:
    return tuple(map(Int64, turns))


@dataclass
class _LongRange:
    turns: range

    def __len__(self) -> int:
        return len(self.turns)

    def __iter__(self) -> Iterator[Any]:
        if len(self) <= _LONGEST_RANGE:
            yield from map(Int64, self.turns)
        else:
            yield from map(Int64, self.turns[: _LONGEST_RANGE // 64])  # a `break` may still come
            what = f"a loop of over {_LONGEST_RANGE:,} turns, such as {self.turns}"
            raise NotEmulated(what, "Try a smaller one.")


def _int(value: Any) -> Any:
    keeps_its_type = isinstance(value, int) and not isinstance(value, (bool, Bool))
    return cast(common_type(type(value)) if keeps_its_type else Int64, value)


def _float(value: Any) -> Any:
    if isinstance(value, str):  # "inf"
        return Float64(value)
    return value if isinstance(value, (Real, Undefined)) else cast(Float64, value)


def _sum(items: Any, total: Any = 0) -> Any:
    for item in items:
        total = total + item
    return total


def _round(value: Any, digits: Any = None) -> Any:
    if digits is None:
        return cast(Int64, round(plain(value), 0))
    return cast(common_type(type(value)), round(plain(value), plain(digits)))


def _print(*values: Any, **options: Any) -> None:
    if options:
        raise uncompilable(f"print() with {next(iter(options))}=")
    print(*map(_printed, values))


def _printed(value: Any) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_printed, value))}{',' * (len(value) == 1)})"
    if not isinstance(value, (str, int, float, Undefined)):
        raise uncompilable(f"print() of {describe(value)}; print numbers and strings")
    if isinstance(value, (str, bool, Bool)):
        return value if isinstance(value, str) else str(bool(value))
    return f"{value:f}" if isinstance(value, float) else str(plain(value))


def _limits(info: Callable[[str], Any], *names: str) -> Callable[[Cast], Any]:
    return lambda of: SimpleNamespace(**{n: of.kind(getattr(info(of.name), n)) for n in names})


_BUILTINS: dict[str, Callable[..., Any]] = {
    "abs": of_numbers(abs),
    "bool": of_numbers(Bool),
    "complex": of_numbers(Complex),
    "divmod": lambda a, b: (a // b, a % b),
    "enumerate": lambda items, start=0: ((Int64(i), x) for i, x in enumerate(items, start)),
    "float": _float,
    "int": of_numbers(_int),
    "len": lambda items: Int64(len(items)),
    "max": _extreme(max),
    "min": _extreme(min),
    "pow": lambda a, b: a**b,
    "print": _print,
    "range": _range,
    "round": of_numbers(_round),
    "sum": _sum,
    "zip": zip,
}
_MATH = {name: _math(name, 1) for name in _OF_ONE_FLOAT.split()}
_MATH |= {name: _math(name, 2) for name in [*_OF_TWO_FLOATS.split(), "ldexp"]}
_MATH |= {
    "isnan": of_numbers(lambda x: Bool(math.isnan(x))),
    "isinf": of_numbers(lambda x: Bool(math.isinf(x))),
    "isfinite": of_numbers(lambda x: Bool(math.isfinite(x))),
    "modf": of_numbers(lambda x: tuple(map(float_type(type(x)), math.modf(x)))),
    "frexp": of_numbers(lambda x: (float_type(type(x))(math.frexp(x)[0]), Int32(math.frexp(x)[1]))),
}


def _ufunc(name: str, of_scalars: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any) -> Any:
        if len(args) > getattr(np, name).nin:
            raise NotEmulated(f"np.{name} with an array for its output", "Write a loop.")
        return of_scalars(*args)

    return call


_NUMPY = {name: _ufunc(name, _MATH[twin]) for name, twin in _UFUNCS.items()}
_NUMPY |= {f"f{name}": _ufunc(f"f{name}", _BUILTINS[name]) for name in ("max", "min")}
_NUMPY |= {f"{n}imum": _ufunc(f"{n}imum", _keeping_nan(_BUILTINS[n])) for n in ("max", "min")}
_NUMPY |= {
    "finfo": _limits(np.finfo, "min", "max", "eps", "tiny"),
    "iinfo": _limits(np.iinfo, "min", "max"),
}
# By the real function, so that it is found under whatever name it was imported.
FUNCTIONS = {
    getattr(module, name): function
    for module, functions in [(builtins, _BUILTINS), (math, _MATH), (np, _NUMPY)]
    for name, function in functions.items()
}
