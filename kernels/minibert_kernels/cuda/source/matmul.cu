// The matmul ladder's rungs 5 to 7: c[z] = a[z] @ b[z] transposed, on the tensor cores.
//
// a is (m, k) and b is (n, k), in float16, and c is (m, n), in float32. The host pads them to whole
// tiles. As in rung 4, a block passes tiles of a and b through shared memory, and keeps its results in
// registers. It has 128 x 128 results, and each of its eight warps has 64 x 32, or 4 x 4 pieces.

#include "tiles.cuh"

constexpr int SIDE = 128, STEP = 32, THREADS = 8 * WARP;
typedef float Results[4][4][4];  // a piece's row, its column, and a lane's four numbers

// Where this warp's results start, among the block's.
__device__ __forceinline__ unsigned warp_top() { return threadIdx.x / WARP / 4 * 64; }
__device__ __forceinline__ unsigned warp_left() { return threadIdx.x / WARP % 4 * 32; }

// The four squares of a 16 x 16 block: by ldmatrix, or by four ordinary reads.
template <bool LDMATRIX, Order ORDER, class T>
__device__ __forceinline__ void get_squares(unsigned (&x)[4], T& tile, unsigned top, unsigned left) {
    if constexpr (LDMATRIX) {
        load_squares<ORDER>(x, tile, top, left);
    } else {
        UNROLLED(i, 4) {
            unsigned down = ORDER == DOWN ? i % 2 : i / 2, across = ORDER == DOWN ? i / 2 : i % 2;
            x[i] = *(unsigned*)tile.at(top + 8 * down + row_in_piece(0), left + 8 * across + column_in_piece(0));
        }
    }
}

// c += this warp's rows of one tile, times its rows of the other, transposed.
template <bool LDMATRIX, class T>
__device__ __forceinline__ void multiply(Results& c, T& a_tile, T& b_tile) {
    UNROLLED(p, STEP / 16) {
        unsigned a[4][4], b[2][4];
        UNROLLED(i, 4) get_squares<LDMATRIX, DOWN>(a[i], a_tile, warp_top() + 16 * i, 16 * p);
        UNROLLED(j, 2) get_squares<LDMATRIX, ACROSS>(b[j], b_tile, warp_left() + 16 * j, 16 * p);
        UNROLLED(i, 4) UNROLLED(j, 2) {
            mma(c[i][2 * j], a[i], b[j][0], b[j][1]);
            mma(c[i][2 * j + 1], a[i], b[j][2], b[j][3]);
        }
    }
}

// The grid is (tiles across, tiles down, z). These are the block's first rows of a and of b.
__device__ __forceinline__ size_t a_row() { return ((size_t)blockIdx.z * gridDim.y + blockIdx.y) * SIDE; }
__device__ __forceinline__ size_t b_row() { return ((size_t)blockIdx.z * gridDim.x + blockIdx.x) * SIDE; }

__device__ __forceinline__ void write(float* c, Results& results) {
    UNROLLED(i, 4) UNROLLED(j, 4) UNROLLED(half, 2) {
        size_t row = a_row() + warp_top() + 16 * i + row_in_piece(2 * half);
        unsigned column = blockIdx.x * SIDE + warp_left() + 8 * j + column_in_piece(0);
        *(float2*)(c + row * gridDim.x * SIDE + column) = {results[i][j][2 * half], results[i][j][2 * half + 1]};
    }
}

template <bool LDMATRIX>
__device__ __forceinline__ void one_tile_at_a_time(float* c, const Element* a, const Element* b, int k) {
    __shared__ Tile<SIDE, STEP, LDMATRIX> a_tile, b_tile;
    Results results = {};
    for (int start = 0; start < k; start += STEP) {
        fill<THREADS, false>(a_tile, a + a_row() * k + start, k);
        fill<THREADS, false>(b_tile, b + b_row() * k + start, k);
        __syncthreads();  // the tiles are full
        multiply<LDMATRIX>(results, a_tile, b_tile);
        __syncthreads();  // everyone is done with them
    }
    write(c, results);
}

// Rung 5: one instruction does 16 x 8 x 16 products. Now the reads of shared memory set the pace.
extern "C" __global__ void __launch_bounds__(THREADS) matmul_mma(float* c, const Element* a, const Element* b, int k) {
    one_tile_at_a_time<false>(c, a, b, k);
}

// Rung 6: one read in the place of four, from tiles that are swizzled so that no bank is asked twice.
extern "C" __global__ void __launch_bounds__(THREADS) matmul_ldmatrix(float* c, const Element* a, const Element* b, int k) {
    one_tile_at_a_time<true>(c, a, b, k);
}

// Rung 7: double buffering. The next tiles arrive while the tensor cores work on these.
extern "C" __global__ void __launch_bounds__(THREADS) matmul_async(float* c, const Element* a, const Element* b, int k) {
    __shared__ Tile<SIDE, STEP> a_tiles[2], b_tiles[2];
    auto fetch = [&](int buffer, int start) {  // a function that sees the variables around it
        fill<THREADS, true>(a_tiles[buffer], a + a_row() * k + start, k);
        fill<THREADS, true>(b_tiles[buffer], b + b_row() * k + start, k);
    };
    Results results = {};
    fetch(0, 0);
    for (int start = 0, now = 0; start < k; start += STEP, now = 1 - now) {
        wait_for_copies();
        __syncthreads();  // these tiles are full, and everyone is done with the other two
        if (start + STEP < k) fetch(1 - now, start + STEP);
        multiply<true>(results, a_tiles[now], b_tiles[now]);
    }
    write(c, results);
}
