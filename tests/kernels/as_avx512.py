"""Run minibert's command line with the kernels of an AVX-512 processor, on any processor.

    python -m tests.kernels.as_avx512 FEATURES kernels check ...

LLVM splits the wide vectors by itself. The instructions that the kernels ask for by name are
written out here in portable code, from the pseudocode in Intel's manual.
"""

import sys

from llvmlite import ir

from minibert.cli import main
from minibert_kernels.cpu import numba_private

numba_private.get_host_cpu_features = lambda: sys.argv[1]

from minibert_kernels.cpu import simd  # noqa: E402

BYTES, SHORTS, INTS = (ir.VectorType(ir.IntType(bits), 512 // bits) for bits in (8, 16, 32))


def dots(builder, widen_first, a, b, kind):
    """Each of 512 bits' products, widened to 32 bits, and added up in groups of 32 or 16 bits."""
    count = a.type.count
    wide, group = ir.VectorType(ir.IntType(32), count), count // kind.count
    products = builder.mul(widen_first(a, wide), builder.sext(b, wide))
    sums = ir.VectorType(ir.IntType(32), kind.count)(None)
    for i in range(group):
        sums = builder.add(
            sums, simd._shuffle(builder, products, products, [*range(i, count, group)])
        )
    return sums


def vpdpbusd(builder, sums, a, b):
    a, b = builder.bitcast(a, BYTES), builder.bitcast(b, BYTES)
    return builder.add(sums, dots(builder, builder.zext, a, b, INTS))


def vpmaddubsw(builder, a, b):
    sums = dots(builder, builder.zext, a, b, SHORTS)
    for name, limit in ("smin", 32767), ("smax", -32768):
        sums = portable(builder, f"{name}.v32i32", sums.type, sums, sums.type([limit] * 32))
    return builder.trunc(sums, SHORTS)


def vdpbf16ps(builder, sums, a, b):
    def floats(x, half):  # each with 16 zero bits below it
        lanes = [lane for i in range(16) for lane in (32, 2 * i + half)]
        return builder.bitcast(
            simd._shuffle(builder, builder.bitcast(x, SHORTS), SHORTS(None), lanes), sums.type
        )

    for half in 1, 0:
        sums = builder.fadd(sums, builder.fmul(floats(a, half), floats(b, half)))
    return sums


def vcvtne2ps2bf16(builder, high, low):
    both = simd._shuffle(builder, low, high, [*range(32)])
    words = ir.VectorType(ir.IntType(32), 32)
    bits = builder.bitcast(both, words)
    upper = builder.lshr(bits, words([16] * 32))
    nudge = builder.add(builder.and_(upper, words([1] * 32)), words([0x7FFF] * 32))
    nearest = builder.lshr(builder.add(bits, nudge), words([16] * 32))
    quiet = builder.or_(upper, words([0x40] * 32))
    is_nan = builder.fcmp_unordered("uno", both, both)
    return builder.trunc(builder.select(is_nan, quiet, nearest), SHORTS)


INSTRUCTIONS = {
    "x86.avx512.vpdpbusd.512": vpdpbusd,
    "x86.avx512.pmaddubs.w.512": vpmaddubsw,
    "x86.avx512.pmaddw.d.512": lambda builder, a, b: dots(builder, builder.sext, a, b, INTS),
    "x86.avx512bf16.dpbf16ps.512": vdpbf16ps,
    "x86.avx512bf16.cvtne2ps2bf16.512": vcvtne2ps2bf16,
}


def emulated(builder, name, result, *args):
    if not name.startswith("x86."):
        return portable(builder, name, result, *args)
    print(f"emulating {name}")
    return INSTRUCTIONS[name](builder, *args)


portable, simd._llvm = simd._llvm, emulated
main(sys.argv[2:])
