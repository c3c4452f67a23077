// Attention's two kinds of product, for a warp's rows. Both add into pieces that lie side by side. A
// lane has E numbers of each: 4 if the warp has 16 rows, and 8 if it has 32.
//
//     compare: c += own[top : top + 4 E] @ other.T, as for the scores Q K^T
//     combine: c += weights @ other, as for P V, where the weights are pieces in registers

#include "tiles.cuh"

#if ELEMENT != FLOAT32

template <int E, class Own, class Other>
__device__ __forceinline__ void compare(float (&c)[Other::ROWS / 8][E], Own& own, unsigned top, Other& other) {
    UNROLLED(p, Own::COLUMNS / 16) {
        unsigned a[E / 4][4], b[4];
        UNROLLED(i, E / 4) load_squares<DOWN>(a[i], own, top + 16 * i, 16 * p);
        UNROLLED(j, Other::ROWS / 16) {
            load_squares<ACROSS>(b, other, 16 * j, 16 * p);
            UNROLLED(i, E / 4) mma(c[2 * j] + 4 * i, a[i], b[0], b[1]), mma(c[2 * j + 1] + 4 * i, a[i], b[2], b[3]);
        }
    }
}

// A piece of a result lies in the lanes just as two squares of an input do. So the weights go from
// one product into the next without leaving their registers.
template <int E, class Other>
__device__ __forceinline__ void combine(float (&c)[Other::COLUMNS / 8][E], float (&weights)[Other::ROWS / 8][E], Other& other) {
    UNROLLED(p, Other::ROWS / 16) {
        unsigned a[E / 4][4], b[4];
        UNROLLED(i, E / 4) UNROLLED(square, 4) {
            float* pair = weights[2 * p + square / 2] + 4 * i + square % 2 * 2;
            a[i][square] = pack(pair[0], pair[1]);
        }
        UNROLLED(j, Other::COLUMNS / 16) {
            load_squares<TRANSPOSED>(b, other, 16 * p, 16 * j);
            UNROLLED(i, E / 4) mma(c[2 * j] + 4 * i, a[i], b[0], b[1]), mma(c[2 * j + 1] + 4 * i, a[i], b[2], b[3]);
        }
    }
}

#else  // In float32 there are no tensor cores, and each lane works out its own numbers of each piece.

template <int E, class Own, class Other>
__device__ __forceinline__ void compare(float (&c)[Other::ROWS / 8][E], Own& own, unsigned top, Other& other) {
#pragma unroll 1
    for (int p = 0; p < Own::COLUMNS; p += 4) {
        UNROLLED(piece, Other::ROWS / 8) UNROLLED(e, E) {
            float4 a = *(float4*)own.at(top + row_in_piece(e), p);
            float4 b = *(float4*)other.at(8 * piece + column_in_piece(e), p);
            c[piece][e] += a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;
        }
    }
}

template <int E, class Other>
__device__ __forceinline__ void combine(float (&c)[Other::COLUMNS / 8][E], float (&weights)[Other::ROWS / 8][E], Other& other) {
#pragma unroll 1
    for (int t = 0; t < 4; t++) {  // the four lanes that share a row take turns to hand out its weights
        UNROLLED(p, Other::ROWS / 8) UNROLLED(e, E) {
            float weight = __shfl_sync(ALL_LANES, weights[p][e], lane() / 4 * 4 + t);
            UNROLLED(piece, Other::COLUMNS / 8) {
                float2 b = *(float2*)other.at(8 * p + 2 * t + e % 2, 8 * piece + column_in_piece(0));
                c[piece][e / 2 * 2] += weight * b.x, c[piece][e / 2 * 2 + 1] += weight * b.y;
            }
        }
    }
}

#endif
