// The type in which activations are stored. The host defines ELEMENT as one of these three. Whatever
// is stored, a kernel does its own arithmetic in float32.

#include "common.cuh"

#define FLOAT32 0
#define FLOAT16 1   // 5 bits of exponent and 10 of fraction
#define BFLOAT16 2  // 8 and 7: the top half of a float32. It needs sm_80.

#if ELEMENT == FLOAT32

typedef float Element;
__device__ __forceinline__ Element narrow(float x) { return x; }
__device__ __forceinline__ float widen(Element x) { return x; }
__device__ __forceinline__ void store_pair(Element* to, float a, float b) { *(float2*)to = {a, b}; }

#else

typedef unsigned short Element;  // only the bits: C++ itself cannot compute with them

// Round two numbers, and put them in one register, the first in its low half. `asm` inserts a line of
// PTX, the GPU's assembly language. %0, %1, ... are the values listed after it, where "=" marks an
// output, "+" one that is also read, "f" a float, "r" 32 bits, "h" 16 bits and "l" 64 bits.
__device__ __forceinline__ unsigned pack(float low, float high) {
    unsigned pair;
#if ELEMENT == BFLOAT16
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
#elif __CUDA_ARCH__ >= 800
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
#else
    Element a, b;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(a) : "f"(low));
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(b) : "f"(high));
    pair = a | (unsigned)b << 16;
#endif
    return pair;
}

__device__ __forceinline__ Element narrow(float x) { return pack(x, 0.0f); }
__device__ __forceinline__ void store_pair(Element* to, float a, float b) { *(unsigned*)to = pack(a, b); }

__device__ __forceinline__ float widen(Element x) {
#if ELEMENT == BFLOAT16
    return __uint_as_float((unsigned)x << 16);
#else
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x));
    return wide;
#endif
}

#endif

// Eight neighbouring numbers, in a thread's registers. A thread moves memory fastest 16 bytes at a
// time, as a float4 or a uint4, and then the address must be a multiple of 16.
struct Eight {
    float values[8] = {};
    __device__ __forceinline__ float& operator[](int i) { return values[i]; }
};

__device__ __forceinline__ Eight load(const float* from) {
    float4 a = *(const float4*)from, b = *(const float4*)(from + 4);
    return {{a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w}};
}

__device__ __forceinline__ void store(float* to, Eight x) {
    *(float4*)to = {x[0], x[1], x[2], x[3]};
    *(float4*)(to + 4) = {x[4], x[5], x[6], x[7]};
}

#if ELEMENT != FLOAT32

__device__ __forceinline__ Eight load(const Element* from) {
    uint4 all = *(const uint4*)from;
    unsigned pairs[4] = {all.x, all.y, all.z, all.w};
    Eight x;
    UNROLLED(i, 8) x[i] = widen(pairs[i / 2] >> (i % 2 * 16));  // an Element keeps the low 16 bits
    return x;
}

__device__ __forceinline__ void store(Element* to, Eight x) {
    *(uint4*)to = {pack(x[0], x[1]), pack(x[2], x[3]), pack(x[4], x[5]), pack(x[6], x[7])};
}

#endif
