"""Numbers as Numba types them.

Integer arithmetic widens to 64 bits and wraps there, where NumPy would keep a uint8 and Python
would grow without end. A float32 becomes a float64 beside `0.5`, `2` or an index, where NumPy would
keep it. Calling a class here only labels a value; `cast` also rounds or wraps it.
"""

import functools
import math
import operator
from collections.abc import Callable
from ctypes import c_float
from typing import Any

import numpy as np

from minibert_kernels.emulator.report import Mistake, uncompilable
from minibert_kernels.emulator.steps import step

ARITHMETIC = "add", "sub", "mul", "truediv", "floordiv", "mod", "pow"
BITWISE = "and", "or", "xor", "lshift", "rshift"
COMPARISONS = "lt", "le", "gt", "ge", "eq", "ne"
by_types: Callable[..., Callable[..., Any]] = functools.cache


class Number:
    __slots__ = ()
    name: str  # NumPy's
    bits: int
    signed = True

    def __neg__(self) -> Any:
        kind = result_type("sub", type(self), type(self))
        return _from_the_end(cast(kind, -plain(self)))

    def __abs__(self) -> Any:
        return cast(common_type(type(self)), abs(plain(self)))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise uncompilable(f".{name} of {describe(self)}")

    def __iter__(self) -> Any:
        remedy = "cuda.grid(1) gives one number, and cuda.grid(2) a pair"
        raise uncompilable(f"{describe(self)} where several values are needed; {remedy}")

    def item(self) -> Any:
        return self

    def view(self, to: Any) -> Any:
        return to.kind(np.array(plain(self), self.name).view(to.kind.name).item())


class Integer(Number, int):
    __slots__ = ()

    def __invert__(self) -> Any:
        return cast(result_type("xor", type(self), type(self)), ~int(self))


class Real(Number, float):
    __slots__ = ()


class Complex(Number, complex):
    name, bits = "complex128", 128  # a complex64 is rounded only when it is stored
    real = property(lambda self: Float64(complex(self).real))
    imag = property(lambda self: Float64(complex(self).imag))

    def __abs__(self) -> Any:
        return Float64(math.hypot(self.real, self.imag))

    def conjugate(self) -> Any:
        return Complex(self.real, -self.imag)


def _type(base: type, name: str, bits: int, signed: bool = True) -> Any:
    return type(name, (base,), {"__slots__": (), "name": name, "bits": bits, "signed": signed})


TYPES: dict[str, Any] = {"complex64": Complex, "complex128": Complex}
TYPES |= {f"int{n}": _type(Integer, f"int{n}", n) for n in (8, 16, 32, 64)}
TYPES |= {f"uint{n}": _type(Integer, f"uint{n}", n, signed=False) for n in (8, 16, 32, 64)}
TYPES |= {f"float{n}": _type(Real, f"float{n}", n) for n in (16, 32, 64)}
Int32, Int64, UInt32, UInt64 = (TYPES[name] for name in ("int32", "int64", "uint32", "uint64"))
Float32: Any = TYPES["float32"]
Float64: Any = TYPES["float64"]
Constant = _type(Integer, "int64", 64)  # known when the kernel compiles, as `TILE + 1` is not
FromTheEnd = _type(Integer, "int64", 64)  # negative by design, as `-i - 1` is and `i - 1` is not
Bool = TYPES["bool"] = _type(Integer, "bool", 1)
FALSE, TRUE = _BOOLS = Bool(0), Bool(1)
Bool.__invert__ = lambda self: _BOOLS[not self]
Bool.__new__ = lambda _, value: TRUE if value else FALSE
# Python's own numbers still arise, from `not`, `in` and `is`.
_OWN = {
    bool: Bool,
    int: Int64,
    float: Float64,
    complex: Complex,
    Constant: Int64,
    FromTheEnd: Int64,
}


class Undefined:
    """What a shuffle gives from a lane that takes no part. It does no harm until it is used."""

    def __init__(self, mistake: Mistake) -> None:
        self.mistake = mistake

    def __bool__(self) -> bool:
        raise self.mistake

    def _spread(self, *_: Any) -> "Undefined":
        return self

    __neg__ = __abs__ = __invert__ = _spread


def describe(value: Any) -> str:
    name = getattr(type(value), "described_as", type(value).__name__)
    return "None" if value is None else f"{'an' if name[0] in 'aeio' else 'a'} {name}"


def plain(value: Any) -> Any:
    """Python's own int, float or complex."""
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        return float(value)
    if isinstance(value, complex):
        return complex(value)
    if type(value) is Undefined:
        raise value.mistake
    raise uncompilable(f"{describe(value)} where one number is needed")


def cast(kind: Any, value: Any) -> Any:
    if type(value) is kind:
        return value
    value = plain(value)
    if kind is Complex or kind is Bool:
        return kind(value)
    if type(value) is complex:
        raise uncompilable(f"a complex number as a {kind.name}")
    if issubclass(kind, Real):
        if kind.bits == 16:
            return kind(np.float16(value) if not abs(value) >= 65520 else value * math.inf)
        return kind(c_float(value).value if kind is Float32 else value)
    low = -(1 << kind.bits - 1) if kind.signed else 0
    if type(value) is float:  # towards zero, and no further than the type goes
        value = 0 if math.isnan(value) else int(min(max(value, low), low + (1 << kind.bits) - 1))
    return kind((value - low) % (1 << kind.bits) + low)


@by_types
def common_type(*kinds: Any) -> Any:
    """The narrowest type that holds them all."""
    return TYPES[np.result_type(*(_OWN.get(kind, kind).name for kind in kinds)).name]


@by_types
def result_type(operation: str, left: Any, right: Any) -> Any:
    left, right = _OWN.get(left, left), _OWN.get(right, right)
    if not (issubclass(left, Number) and issubclass(right, Number)):
        return None
    if not (issubclass(left, Integer) and issubclass(right, Integer)):
        if operation in BITWISE:
            raise uncompilable(f"a bitwise operator between {left.name} and {right.name}")
        return (
            left if operation == "pow" and issubclass(right, Integer) else common_type(left, right)
        )
    if operation == "truediv":
        return Float64
    if left is right is Bool and operation in ("and", "or", "xor"):
        return Bool
    signed = left.signed if operation.endswith("shift") else left.signed or right.signed
    return Int64 if signed else UInt64


def calculate(operation: str, a: Any, b: Any) -> Any:
    if (kind := result_type(operation, type(a), type(b))) is None:
        return NotImplemented
    a, b, compute = plain(a), plain(b), getattr(operator, f"__{operation}__")
    if not issubclass(kind, Integer):
        try:
            value = (math.pow if operation == "pow" and kind is not Complex else compute)(a, b)
        except (ArithmeticError, ValueError):  # a GPU gives inf or NaN, as NumPy does
            with np.errstate(all="ignore"):
                value = compute(np.dtype(kind.name).type(a), b).item()
        return cast(kind, value)
    if operation in ("floordiv", "mod") and b == 0:
        raise Mistake("error", "an integer is divided by zero.")
    if operation == "pow":
        return cast(kind, pow(a, abs(b), 1 << 64) if b >= 0 or abs(a) == 1 else 0)
    if operation.endswith("shift") and not 0 <= b < 64:
        b = 64
    return cast(kind, compute(a, b))


def _operator(operation: str) -> Callable[[Any, Any], Any]:
    """`calculate`, after shortcuts for the cases that most of a kernel's time goes to."""
    if operation in (*BITWISE, "pow"):
        return lambda a, b: calculate(operation, a, b)
    compute = getattr(operator, operation)
    signed = () if operation == "truediv" else frozenset({Int32, Int64, Constant})

    def apply(a: Any, b: Any) -> Any:
        try:
            if type(a) is type(b) is Float32:
                return Float32(c_float(compute(+a, +b)).value)
            if type(a) in signed and type(b) in signed:
                return Int64(n) if abs(n := compute(+a, +b)) < 2**63 else cast(Int64, n)
            if type(a) is Float64 and isinstance(b, float):
                return Float64(compute(+a, +b))
        except ZeroDivisionError:
            pass
        return calculate(operation, a, b)

    return apply


def _from_the_end(number: Any) -> Any:
    return FromTheEnd(number) if type(number) is Int64 and +number <= 0 else number


def _subtract_from_negative(a: Any, b: Any) -> Any:
    difference = Number.__sub__(a, b)  # type: ignore[operator]
    return _from_the_end(difference) if type(a) is FromTheEnd or +a < 0 else difference


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda a, b: holds if (holds := compare(a, b)) is NotImplemented else _BOOLS[holds]


def _truth(is_true: Callable[[Any], bool]) -> Callable[[Any], bool]:
    def test(value: Any) -> bool:
        step()
        return is_true(value)

    return test


for _name in ARITHMETIC + BITWISE:
    setattr(Number, f"__{_name}__", _operator(_name))
    setattr(Number, f"__r{_name}__", lambda b, a, name=_name: calculate(name, a, b))
    setattr(Undefined, f"__r{_name}__", Undefined._spread)
Constant.__sub__ = FromTheEnd.__sub__ = _subtract_from_negative
for _name in ARITHMETIC + BITWISE + COMPARISONS:
    setattr(Undefined, f"__{_name}__", Undefined._spread)
for _kind, _base in (Integer, int), (Real, float), (Complex, complex):
    setattr(_kind, "__bool__", _truth(_base.__bool__))  # noqa: B010
    for _name in COMPARISONS:
        setattr(_kind, f"__{_name}__", _comparison(getattr(_base, f"__{_name}__")))
