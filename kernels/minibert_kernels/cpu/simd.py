"""Vectors and raw pointers for Numba, so that a kernel can say what goes in a register.

This, `pairs` and `integers` are the only arithmetic in LLVM's own language. In a kernel,

    x = load(p + i, n - i)      # LANES floats, or the n - i that are left and then zeros
    store(q + i, x * x + 1, n - i)

Never load from a null pointer, even no lanes: a processor may take far longer over that.
A number beside a vector is broadcast, and a multiply followed by an add becomes one instruction.
"""

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from minibert_kernels.cpu.machine import LANES, WIDE
from minibert_kernels.cpu.numba_private import alloca_once, get_or_insert_function, voidptr_t

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)


class Pointer(types.CPointer):
    """`p[i]` reads or writes an element, and `p + i` moves on by i elements. Nothing is checked."""

    def __init__(self, dtype: Any) -> None:
        super().__init__(dtype)
        self.name = f"Pointer({dtype})"


class VectorType(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        self.llvm = ir.VectorType(_FLOAT if dtype == types.float32 else _INT, lanes)
        super().__init__(f"Vector({dtype} x {lanes})")


register_model(Pointer)(models.PointerModel)
register_model(VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.llvm))

if TYPE_CHECKING:
    Floats: TypeAlias = Any
    Keys: TypeAlias = Any
    Indices: TypeAlias = Any
    Vector: TypeAlias = Any
else:  # a kernel's annotations are its signature
    Floats, Keys, Indices = Pointer(types.float32), Pointer(types.uint32), Pointer(types.int64)
    Vector = VectorType(types.float32, LANES)
_HASHES = VectorType(types.uint32, LANES)


def _llvm(builder: Any, name: str, result: Any, *args: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(get_or_insert_function(builder.module, kind, f"llvm.{name}"), args)


def _shuffle(builder: Any, a: Any, b: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(_INT, len(lanes))(lanes))


def _repeat(builder: Any, value: Any, lanes: int) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, _INT(0))
    return _shuffle(builder, one, one, [0] * lanes)


def _by_register(builder: Any, function: Callable[..., Any], *vectors: Any) -> Any:
    """Apply a function of single registers to vectors that may fill several."""
    parts = [
        function(*(_shuffle(builder, x, x, [*range(at, at + LANES)]) for x in vectors))
        for at in range(0, vectors[0].type.count, LANES)
    ]
    while len(parts) > 1:
        lanes = [*range(2 * parts[0].type.count)]
        parts = [_shuffle(builder, a, b, lanes) for a, b in zip(parts[::2], parts[1::2])]
    return parts[0]


def _vectors(context: Any, builder: Any, kind: VectorType, kinds: Any, values: Any) -> list[Any]:
    """The values, with each number among them broadcast."""
    return [
        value
        if isinstance(own, VectorType)
        else _repeat(builder, context.cast(builder, value, own, kind.dtype), kind.lanes)
        for own, value in zip(kinds, values)
    ]


def _first_lanes(builder: Any, count: Any, lanes: int) -> Any:
    places = ir.VectorType(_INT, lanes)(list(range(lanes)))
    return builder.icmp_signed("<", places, _repeat(builder, builder.trunc(count, _INT), lanes))


def _vector_among(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, VectorType)), None)


def _define(symbol: Callable[..., Any], emit: Callable[..., Any]) -> None:
    type_callable(symbol)(lambda _: lambda a, b: _vector_among(a, b))

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = signature.return_type
        return emit(builder, kind, *_vectors(context, builder, kind, signature.args, args))

    for pair in (VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType):
        lower_builtin(symbol, *pair)(lower)


def _instruction(name: str) -> Callable[..., Any]:
    def emit(builder: Any, kind: VectorType, a: Any, b: Any) -> Any:
        if kind.dtype == types.float32:  # fuse, but keep NaNs and the order of sums
            return getattr(builder, f"f{name}")(a, b, flags=["contract"])
        return getattr(builder, name)(a, b)

    return emit


for _name in "add", "sub", "mul", "xor":
    _define(getattr(operator, _name), _instruction(_name))
    _define(getattr(operator, f"i{_name}"), _instruction(_name))
_define(operator.truediv, _instruction("div"))
_define(operator.rshift, _instruction("lshr"))
type_callable(operator.add)(lambda _: lambda p, i: p if isinstance(p, Pointer) else None)
lower_builtin(operator.add, Pointer, types.Integer)(
    lambda context, builder, signature, args: builder.gep(args[0], [args[1]])
)


def _loader(kind: VectorType) -> Any:
    @intrinsic
    def load(_: Any, pointer: Any, count: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            address, count = builder.bitcast(args[0], kind.llvm.as_pointer()), args[1]
            result = alloca_once(builder, kind.llvm)
            whole = builder.icmp_signed(">=", count, count.type(kind.lanes))
            with builder.if_else(whole, likely=True) as (then, otherwise):
                with then:
                    builder.store(builder.load(address, align=4), result)
                with otherwise:  # touches no memory past the end
                    mask, name = _first_lanes(builder, count, kind.lanes), f"v{kind.lanes}f32.p0"
                    args = address, _INT(4), mask, kind.llvm(None)
                    builder.store(_llvm(builder, f"masked.load.{name}", kind.llvm, *args), result)
            return builder.load(result)

        return kind(pointer, types.int64), emit

    return load


load = _loader(Vector)
load_double = _loader(VectorType(types.float32, 2 * LANES))
load_wide = _loader(VectorType(types.float32, WIDE))  # LLVM spreads it over several registers


@intrinsic
def store(_: Any, pointer: Any, vector: Any, count: Any) -> Any:
    """Write the first `count` lanes, or all of them."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address, value, count = builder.bitcast(args[0], vector.llvm.as_pointer()), args[1], args[2]
        whole = builder.icmp_signed(">=", count, count.type(vector.lanes))
        with builder.if_else(whole, likely=True) as (then, otherwise):
            with then:
                builder.store(value, address, align=4)
            with otherwise:
                mask, name = _first_lanes(builder, count, vector.lanes), f"v{vector.lanes}f32.p0"
                _llvm(builder, f"masked.store.{name}", ir.VoidType(), value, address, _INT(4), mask)

    return types.void(pointer, vector, types.int64), emit


@intrinsic
def splat(_: Any, number: Any) -> Any:
    """A number in every lane."""
    return Vector(number), lambda c, builder, sig, args: _vectors(
        c, builder, Vector, sig.args, args
    )[0]


@intrinsic
def first(_: Any, count: Any, vector: Any, otherwise: Any) -> Any:
    """The first `count` lanes of a vector, and `otherwise` in the rest."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a, b = _vectors(context, builder, vector, signature.args[1:], args[1:])
        return builder.select(_first_lanes(builder, args[0], vector.lanes), a, b)

    return vector(types.int64, vector, otherwise), emit


@intrinsic
def if_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then if a < b else otherwise`, lane by lane. A NaN is less than nothing."""
    compared = _vector_among(a, b)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        compare = builder.icmp_unsigned if compared == _HASHES else builder.fcmp_ordered
        less = compare("<", *_vectors(context, builder, compared, (a, b), args[:2]))
        return builder.select(
            less, *_vectors(context, builder, Vector, (then, otherwise), args[2:])
        )

    return Vector(a, b, then, otherwise), emit


def _unary(emit: Callable[[Any, Any], Any], result: Any = Vector) -> Any:
    @intrinsic
    def function(_: Any, vector: Any) -> Any:
        return result(vector), lambda context, builder, signature, args: emit(builder, args[0])

    return function


def _reduction(combine: Callable[[Any, Any, Any], Any]) -> Any:
    def emit(builder: Any, x: Any) -> Any:
        while (half := x.type.count // 2) > 0:  # fold the top half onto the bottom
            low, high = (_shuffle(builder, x, x, [*range(at, at + half)]) for at in (0, half))
            x = combine(builder, low, high)
        return builder.extract_element(x, _INT(0))

    return _unary(emit, types.float32)


total = _reduction(lambda builder, a, b: builder.fadd(a, b))
largest = _reduction(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a))
sqrt = _unary(lambda builder, x: _llvm(builder, f"sqrt.v{LANES}f32", x.type, x))
absolute = _unary(lambda builder, x: _llvm(builder, f"fabs.v{LANES}f32", x.type, x))
# Move a float's lowest bits up into its exponent.
bits_to_exponent = _unary(
    lambda builder, x: builder.bitcast(
        builder.shl(builder.bitcast(x, _HASHES.llvm), _HASHES.llvm([23] * LANES)), x.type
    )
)


@intrinsic
def count_from(_: Any, start: Any) -> Any:
    """start, start + 1, ... as 32-bit integers, whose arithmetic wraps."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (starts,) = _vectors(context, builder, _HASHES, signature.args, args)
        return builder.add(starts, _HASHES.llvm(list(range(LANES))))

    return _HASHES(start), emit


@intrinsic
def prefetch(_: Any, pointer: Any) -> Any:
    """Start fetching a cache line into L2. Any address is allowed."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(args[0], voidptr_t)
        _llvm(builder, "prefetch.p0", ir.VoidType(), address, _INT(0), _INT(2), _INT(1))

    return types.void(pointer), emit


@intrinsic
def transpose_square(_: Any, to: Any, to_stride: Any, source: Any, stride: Any) -> Any:
    """Transpose LANES x LANES floats in registers: log2(LANES) perfect shuffles of the rows."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def row(base: Any, step: Any, index: int) -> Any:
            address = builder.gep(base, [builder.mul(step, step.type(index))])
            return builder.bitcast(address, Vector.llvm.as_pointer())

        rows, half = (
            [builder.load(row(args[2], args[3], i), align=4) for i in range(LANES)],
            LANES // 2,
        )
        zips = [[at + i // 2 + i % 2 * LANES for i in range(LANES)] for at in (0, half)]
        for _ in range(half.bit_length()):
            rows = [_shuffle(builder, a, b, z) for a, b in zip(rows, rows[half:]) for z in zips]
        for index, value in enumerate(rows):
            builder.store(value, row(args[0], args[1], index), align=4)

    return types.void(to, types.int64, source, types.int64), emit
