// What the three kernels of attention.cu share: which tokens a block owns, its loop over the other
// tokens, the masks, and writing its results.
//
// The host defines D, the head size, and WARPS, the warps in a block. Token i sees token j if
// i - before <= j <= i + after.

#include "attention_products.cuh"

constexpr int THREADS = WARPS * WARP;

#define EACH_ELEMENT(piece, e, columns) UNROLLED(piece, (columns) / 8) UNROLLED(e, E)

// To save a register, the compiler would work an address out afresh in every turn of a loop. It cannot
// see through this empty instruction, so it keeps the result.
template <class T>
__device__ __forceinline__ T* settled(T* pointer) {
    asm("" : "+l"(pointer));
    __builtin_assume(__isGlobal(pointer));
    return pointer;
}

// A block owns OWN tokens of one head of one sequence. The grid is (sequence, head, part of the sequence).
template <int E>
struct Block {
    static constexpr int OWN = WARPS * 4 * E;
    int first, length;  // the sequence's first token in the batch, and its length
    int top;            // the block's first token, in the sequence
    int h;              // the hidden size

    __device__ __forceinline__ Block(const int* starts, const int* lengths)
        : first(starts[blockIdx.x]), length(lengths[blockIdx.x]), top(blockIdx.z * OWN), h(gridDim.y * D) {}

    // In the block's tile: the warp's first row, and the row of a lane's element e.
    __device__ __forceinline__ unsigned warp_top() { return threadIdx.x / WARP * 4 * E; }
    __device__ __forceinline__ int row(int e) { return warp_top() + row_in_piece(e); }

    // That row's token, in the sequence. The last token stands in for any beyond the end.
    __device__ __forceinline__ int token(int e) { return min(top + row(e), length - 1); }

    // Four lanes share a row. This one speaks for it, unless it is beyond the end.
    __device__ __forceinline__ bool speaks_for(int e) { return lane() % 4 == 0 && top + row(e) < length; }

    // A token's index in an (A, n) array.
    __device__ __forceinline__ size_t by_head(int token, int n) { return (size_t)blockIdx.y * n + first + token; }

    // Where this head's numbers of a token are, in an array with a row of `pitch` elements for each token.
    __device__ __forceinline__ size_t place(int token, int pitch) { return (size_t)(first + token) * pitch + blockIdx.y * D; }
    __device__ __forceinline__ const Element* sequence(const Element* x, int pitch) { return settled(x + place(0, pitch)); }

    // Start to fill a tile with a sequence's tokens, from `start` on.
    template <class T>
    __device__ __forceinline__ void fetch(T& tile, const Element* sequence, int pitch, int start) {
        fill<THREADS, true>(tile, sequence, pitch, start, length - 1);
    }

    // Call visit(buffer, start, is_edge) for each tile of OTHER tokens that the block's own can see, after
    // fetch(buffer, start) has brought it. As in matmul_async, the next tile arrives meanwhile. A tile is
    // at an edge if some of it is out of sight. Most are not, and they get a loop with no code for that.
    template <int OTHER, class Fetch, class Visit>
    __device__ __forceinline__ void each_tile(int before, int after, Fetch fetch, Visit visit) {
        int start = max(top - before, 0) / OTHER * OTHER, stop = min(top + OWN + after, length), now = 0;
        // A tile that starts between these lies inside the sequence, and all the block's tokens see all of it.
        int first_whole = top + OWN - 1 - before, last_whole = min(top + after + 1, length) - OTHER;
        auto step = [&](bool is_edge) {
            wait_for_copies();
            __syncthreads();
            if (start + OTHER < stop) fetch(1 - now, start + OTHER);
            visit(now, start, is_edge);
            start += OTHER, now = 1 - now;
        };
        fetch(0, start);
        while (start < stop) {
            if (start >= first_whole) {
#pragma unroll 1
                while (start <= last_whole) step(false);
            }
            if (start < stop) step(true);
        }
    }

    // Set the scores that are out of sight to -infinity.
    template <int PIECES>
    __device__ __forceinline__ void hide(float (&s)[PIECES][E], int start, int before, int after) {
        EACH_ELEMENT(piece, e, 8 * PIECES) {
            int other = start + 8 * piece + column_in_piece(e);
            if (other < token(e) - before || other > min(token(e) + after, length - 1)) s[piece][e] = __int_as_float(0xff800000);
        }
    }

    // Write the block's results to x. They go by way of a tile that the block has finished with, so that
    // neighbouring threads write neighbouring chunks.
    __device__ __forceinline__ void write(Element* x, int pitch, float (&results)[D / 8][E], Tile<OWN, D>& tile) {
        __syncwarp();  // only this warp reads these rows of the tile
        UNROLLED(piece, D / 8) UNROLLED(r, E / 2) {
            store_pair(tile.at(row(2 * r), 8 * piece + column_in_piece(0)), results[piece][2 * r], results[piece][2 * r + 1]);
        }
        __syncthreads();
        for (int at = threadIdx.x * CHUNK; at < min(OWN, length - top) * D; at += THREADS * CHUNK) {
            *(uint4*)(x + place(top + at / D, pitch) + at % D) = *(uint4*)tile.at(at / D, at % D);
        }
    }

    // A bias's gradient is the sum of a column of dqkv, and a tile that has just been written is at hand.
    // Each half of the tile gives one row of `sums`, which is (2 x sequences x parts, 3, H), or null.
    __device__ __forceinline__ void sum_columns(float* sums, int third, Tile<OWN, D>& tile) {
        for (int at = threadIdx.x; sums && at < 2 * D; at += THREADS) {
            int half = at / D, stop = min((half + 1) * OWN / 2, length - top);
            float sum = 0.0f;
            for (int i = half * OWN / 2; i < stop; i++) sum += widen(*tile.at(i, at % D));
            size_t sums_row = 2 * (blockIdx.x * gridDim.z + blockIdx.z) + half;
            sums[(sums_row * 3 + third) * h + blockIdx.y * D + at % D] = sum;
        }
    }
};

// Dropout's bits for a lane's queries, and a tile of OTHER keys.
template <int E, int OTHER>
struct Kept {
    static constexpr int COUNT = (OTHER + 31) / 32;
    struct alignas(4 * COUNT) Words { unsigned at[COUNT]; };  // read by one instruction
    const Words* rows[E / 2];
    Words words[E / 2];

    __device__ __forceinline__ Kept(const unsigned* keep, Block<E>& block, int n, int word_count) {
        UNROLLED(r, E / 2) rows[r] = settled((const Words*)(keep + block.by_head(block.token(2 * r), n) * word_count));
    }
    // Read those of the tile at `start`. Bit b of a word belongs to the key at position b, modulo 32. A
    // lane needs columns 2t and 2t + 1 of each piece, and t differs between lanes. So each lane rotates
    // its words (a funnel shift of a word with itself), and then all find a piece's two bits in one place.
    // The first piece's go to bit 2, because the compiler spends more instructions on testing bit 0.
    __device__ __forceinline__ void read(unsigned start) {
        unsigned turn = (OTHER < 32 ? start : 0) + column_in_piece(0) - 2;  // taken modulo 32
        UNROLLED(r, E / 2) {
            words[r] = rows[r][start / (32 * COUNT)];
            UNROLLED(w, COUNT) words[r].at[w] = __funnelshift_r(words[r].at[w], words[r].at[w], turn);
        }
    }
    __device__ __forceinline__ bool operator()(int piece, int e) { return words[e / 2].at[piece / 4] & 1u << (2 + piece % 4 * 8 + e % 2); }
};
