"""Vectors of small integers, for `quantized`. Like `simd`, this is written in LLVM's language."""

from typing import TYPE_CHECKING, Any, TypeAlias

from llvmlite import binding, ir
from numba import types
from numba.extending import intrinsic

from minibert_kernels.cpu.machine import BYTE_PRODUCTS, LANES, WIDE
from minibert_kernels.cpu.simd import (
    Pointer,
    Vector,
    VectorType,
    _by_register,
    _llvm,
    _repeat,
    _shuffle,
    _unary,
)

_BYTE, _SHORT, _INT = (ir.IntType(bits) for bits in (8, 16, 32))
_WORDS = VectorType(types.int32, WIDE)  # each lane is a sum, or four bytes
_FLOATS = VectorType(types.float32, WIDE)
if TYPE_CHECKING:
    Bytes: TypeAlias = Any
else:
    Bytes = Pointer(types.int8)


def _read(builder: Any, pointer: Any, kind: Any) -> Any:
    return builder.load(builder.bitcast(pointer, kind.as_pointer()), align=1)


load_fours = _unary(lambda builder, p: _read(builder, p, _WORDS.llvm), _WORDS)
no_sums = _unary(lambda builder, _: _WORDS.llvm(None), _WORDS)
to_floats = _unary(lambda builder, x: builder.sitofp(x, _FLOATS.llvm), _FLOATS)


def _butterflies(builder: Any, x: Any) -> Any:
    for distance in (1 << i for i in range(LANES.bit_length() - 1)):
        partners = _shuffle(builder, x, x, [lane ^ distance for lane in range(LANES)])
        signs = x.type([-1.0 if lane & distance else 1.0 for lane in range(LANES)])
        x = builder.fadd(partners, builder.fmul(x, signs, flags=["contract"]), flags=["contract"])
    return x


# The stages of the Walsh-Hadamard transform whose pairs lie within one vector.
butterflies = _unary(_butterflies)


@intrinsic
def store_rounded(_: Any, pointer: Any, vector: Any) -> Any:
    """Write LANES bytes: each float's nearest integer, which must fit."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        # Adding 1.5 * 2^23 rounds a float to a whole number, and leaves that in its lowest bits.
        shifted = builder.fadd(args[1], Vector.llvm([1.5 * 2**23] * LANES))
        bits = builder.bitcast(shifted, ir.VectorType(_INT, LANES))
        narrow = builder.trunc(bits, ir.VectorType(_BYTE, LANES))
        builder.store(narrow, builder.bitcast(args[0], narrow.type.as_pointer()), align=1)

    return types.void(pointer, vector), emit


def _dots_in_a_register(builder: Any, sums: Any, *words: Any) -> Any:
    if BYTE_PRODUCTS == "VNNI":
        for a, b in words[:2], words[2:]:
            sums = _llvm(builder, "x86.avx512.vpdpbusd.512", sums.type, sums, a, b)
        return sums
    a0, b0, a1, b1 = (builder.bitcast(x, ir.VectorType(_BYTE, 4 * LANES)) for x in words)
    if BYTE_PRODUCTS == "sdot":  # which takes both as signed, as activations up to 127 may be
        binding.initialize_native_asmparser()  # LLVM may not know that the processor has it
        kind = ir.FunctionType(sums.type, [sums.type, a0.type, b0.type])
        code = ".arch_extension dotprod\nsdot $0.4s, $2.16b, $3.16b"
        for a, b in (a0, b0), (a1, b1):
            sums = builder.asm(kind, code, "=w,0,w,w", [sums, a, b], side_effect=False)
        return sums
    if BYTE_PRODUCTS == "portable":
        for pair in (a0, b0), (a1, b1):
            wide = builder.mul(*(builder.sext(x, ir.VectorType(_INT, 4 * LANES)) for x in pair))
            for i in range(4):
                sums = builder.add(sums, _shuffle(builder, wide, wide, [*range(i, 4 * LANES, 4)]))
        return sums
    # One instruction adds the products in pairs, in 16 bits. Another widens such sums and adds two
    # of them, by multiplying by ones. It needs the same multipliers, so we use it half as often.
    first, second = {
        "AVX2": ("x86.avx2.pmadd.ub.sw", "x86.avx2.pmadd.wd"),
        "AVX-512": ("x86.avx512.pmaddubs.w.512", "x86.avx512.pmaddw.d.512"),
    }[BYTE_PRODUCTS]
    shorts = ir.VectorType(_SHORT, 2 * LANES)
    fours = builder.add(*(_llvm(builder, first, shorts, a, b) for a, b in ((a0, b0), (a1, b1))))
    return builder.add(sums, _llvm(builder, second, sums.type, fours, shorts([1] * 2 * LANES)))


@intrinsic
def add_dots(_: Any, sums: Any, x: Any, w0: Any, w1: Any) -> Any:
    """To each lane's sum, add the dot product of the eight bytes at x with its own of w0, w1."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        places = (builder.gep(args[1], [_INT(at)]) for at in (0, 4))
        x0, x1 = (_repeat(builder, _read(builder, place, _INT), LANES) for place in places)

        def add(own: Any, b0: Any, b1: Any) -> Any:
            return _dots_in_a_register(builder, own, x0, b0, x1, b1)

        return _by_register(builder, add, args[0], *args[2:])

    return _WORDS(sums, x, w0, w1), emit
