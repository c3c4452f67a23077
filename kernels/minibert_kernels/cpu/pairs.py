"""Two bfloat16s in the 32 bits of a float, for `mixed`. This too is in LLVM's language."""

from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from minibert_kernels.cpu.machine import HAS_BFLOAT16, LANES
from minibert_kernels.cpu.numba_private import alloca_once
from minibert_kernels.cpu.simd import Floats, Vector, _by_register, _llvm, _repeat, _shuffle

SIDE = 64  # of the square of words that `on_stack` gives
_BITS, _SHORTS = ir.VectorType(ir.IntType(32), LANES), ir.VectorType(ir.IntType(16), 2 * LANES)
_ONE, _HALF, _TOP = (_BITS([number] * LANES) for number in (1, 16, -(1 << 16)))


def _rounded(builder: Any, x: Any) -> Any:
    """As `bfloat16.rounded`, but the lower half is still to be dropped."""
    bits = builder.bitcast(x, _BITS)
    nudge = builder.add(builder.and_(builder.lshr(bits, _HALF), _ONE), _BITS([0x7FFF] * LANES))
    is_nan = builder.fcmp_unordered("uno", x, x)
    return builder.select(is_nan, _BITS([0x7FC00000] * LANES), builder.add(bits, nudge))


def _narrowed(builder: Any, first: Any, second: Any) -> Any:
    """Both vectors in one register, by the instruction that rounds."""
    return _llvm(builder, "x86.avx512bf16.cvtne2ps2bf16.512", _SHORTS, second, first)


def _paired(builder: Any, low: Any, high: Any) -> Any:
    if HAS_BFLOAT16:
        both, zipped = _narrowed(builder, low, high), [i // 2 + i % 2 * 16 for i in range(32)]
        return builder.bitcast(_shuffle(builder, both, both, zipped), Vector.llvm)
    low, high = _rounded(builder, low), _rounded(builder, high)
    words = builder.or_(builder.lshr(low, _HALF), builder.and_(high, _TOP))
    return builder.bitcast(words, Vector.llvm)


@intrinsic
def pair_lanes(_: Any, a: Any, b: Any) -> Any:
    """Each lane of a with the same lane of b."""
    return Vector(a, b), lambda context, builder, signature, args: _paired(builder, *args)


@intrinsic
def pair_neighbours(_: Any, a: Any, b: Any) -> Any:
    """Lanes 0 and 1 of a, then 2 and 3, and so on through b."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if HAS_BFLOAT16:
            return builder.bitcast(_narrowed(builder, *args), Vector.llvm)
        lanes = ([*range(first, 2 * LANES, 2)] for first in (0, 1))
        return _paired(builder, *(_shuffle(builder, args[0], args[1], some) for some in lanes))

    return Vector(a, b), emit


def _adder(add: Callable[[Any, Any, Any, Any], Any]) -> Any:
    """An `add_product` for the tiles: a is one pair, and b has a pair for each of the sums."""

    @intrinsic
    def add_product(_: Any, sums: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            pair = builder.bitcast(_repeat(builder, args[1], LANES), _BITS)

            def add_one(own: Any, pairs: Any) -> Any:
                return add(builder, own, pair, builder.bitcast(pairs, _BITS))

            return _by_register(builder, add_one, args[0], args[2])

        return sums(sums, types.float32, b), emit

    return add_product


def _add_half(widen: str, operand: Any, builder: Any, sums: Any, *pairs: Any) -> Any:
    factors = (builder.bitcast(getattr(builder, widen)(x, operand), sums.type) for x in pairs)
    return builder.fadd(sums, builder.fmul(*factors, flags=["contract"]), flags=["contract"])


add_pairs = _adder(lambda builder, *x: _llvm(builder, "x86.avx512bf16.dpbf16ps.512", x[0].type, *x))
# Without that instruction: a bfloat16 with 16 zero bits below it is the same number as a float32.
add_upper = _adder(partial(_add_half, "and_", _TOP))
add_lower = _adder(partial(_add_half, "shl", _HALF))


@intrinsic
def on_stack(_: Any) -> Any:
    """Room for SIDE x SIDE words, until the calling function returns."""
    return Floats(), lambda c, builder, s, a: alloca_once(builder, ir.FloatType(), SIDE * SIDE)
