// Tiles in shared memory, and the tensor cores that multiply them. Read this with matmul.cu, whose
// three rungs bring in its three ideas one at a time.

#include "elements.cuh"

constexpr unsigned CHUNK = 16 / sizeof(Element);  // the elements in 16 bytes

__device__ __forceinline__ unsigned lane() { return threadIdx.x % WARP; }

// ---- 1. Tensor cores ----
//
// A warp holds a 16 x 8 "piece" of a result in its registers, four numbers to a lane. With
// g = lane / 4 and t = lane % 4, a lane's four are
//
//                 column 2t   column 2t + 1
//     row g          [0]           [1]
//     row g + 8      [2]           [3]
//
// So each row lies in four neighbouring lanes. Attention sometimes stacks two pieces, and then [4] to [7]
// are the same places in rows g + 16 and g + 24.
__device__ __forceinline__ unsigned row_in_piece(int e) { return lane() / 4 + e / 2 * 8; }
__device__ __forceinline__ unsigned column_in_piece(int e) { return lane() % 4 * 2 + e % 2; }

#if ELEMENT != FLOAT32

// c (16 x 8) += A (16 x 16) times B (16 x 8), by the whole warp together. The inputs come as 8 x 8
// squares, of which lane (g, t) holds row g at columns 2t and 2t + 1, packed into one register. The
// squares in `a` are A's upper left, lower left, upper right and lower right. b0 and b1 are the left
// and right squares of B *transposed*.
__device__ __forceinline__ void mma(float* c, const unsigned (&a)[4], unsigned b0, unsigned b1) {
#if __CUDA_ARCH__ >= 800
    asm volatile(
#if ELEMENT == BFLOAT16
        "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
#else
        "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
#endif
        "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#else  // A T4 takes the left squares and the right ones in two instructions.
    UNROLLED(half, 2) asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(half ? b1 : b0));
#endif
}

#endif

// ---- 2. ldmatrix, and a swizzle ----
//
// Shared memory's 32 banks are 128 bytes wide in all, which is eight chunks. A square is the same
// chunk of eight rows. If a row is 128 bytes long, those all lie in the same four banks, and take
// eight turns to read. So a swizzled tile keeps chunk c of row r in the place c ^ (r % 8), and then
// the eight lie side by side. In matmul.cu a row has only 64 bytes, so two rows fill the banks. Then
// rows 0 and 1 keep chunk c in the place c, rows 2 and 3 keep it in c ^ 1, and so on.
template <unsigned ROWS_, unsigned COLUMNS_, bool SWIZZLED = true>
struct alignas(128) Tile {
    static constexpr unsigned ROWS = ROWS_, COLUMNS = COLUMNS_, CHUNKS = COLUMNS / CHUNK;
    Element data[ROWS * COLUMNS];

    static __device__ __forceinline__ unsigned index(unsigned row, unsigned column) {
        unsigned twist = !SWIZZLED ? 0 : CHUNKS >= 8 ? row % 8 : row % 8 * CHUNKS / 8;
        return row * COLUMNS + (column ^ twist * CHUNK);  // flips bits of the chunk's number
    }
    __device__ __forceinline__ Element* at(unsigned row, unsigned column) { return data + index(row, column); }
    __device__ __forceinline__ unsigned address() { return __cvta_generic_to_shared(data); }  // as PTX wants it
};

#if ELEMENT != FLOAT32

// How the four squares of a 16 x 16 block are to be loaded.
enum Order {
    DOWN,        // upper left, lower left, upper right, lower right: as `mma` wants A
    ACROSS,      // upper left, upper right, lower left, lower right: two Bs, if the tile holds B transposed
    TRANSPOSED,  // as DOWN, with each square transposed: two Bs, if the tile holds B itself
};

// ldmatrix loads all four at once. Lanes 0 to 7 say where the first square's rows are, lanes 8 to 15
// the second's, and so on. Each lane receives its own pair of numbers from each square.
template <Order ORDER, class T>
__device__ __forceinline__ void load_squares(unsigned (&x)[4], T& tile, unsigned top, unsigned left) {
    unsigned square = lane() / 8, down = ORDER == ACROSS ? square / 2 : square % 2, across = ORDER == ACROSS ? square % 2 : square / 2;
    // An address is in bytes, two to an element. `top` is a multiple of 8, so it does not change the
    // swizzle. `left` is a multiple of 16 and the lane's column is 0 or 8, so adding them is the same as
    // an XOR, which can follow the swizzle's. So `own` is the same in every call, and is worked out once.
    unsigned own = T::index(8 * down + lane() % 8, 8 * across) * 2;
    unsigned from = tile.address() + (own ^ left * 2) + top * T::COLUMNS * 2;
    if constexpr (ORDER == TRANSPOSED) {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                     : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3]) : "r"(from) : "memory");
    } else {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                     : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3]) : "r"(from) : "memory");
    }
}

#endif

// ---- 3. Copies that do not wait ----
//
// Fill a tile from x, whose rows lie `pitch` elements apart, starting at row `start`. Row `last` is
// repeated in the place of any after it. An ordinary copy passes through a register, so its thread
// waits for it. cp.async goes straight to shared memory while the thread does other work, and is sure
// to be done only after `wait_for_copies`. A T4 does not have it.
template <unsigned THREADS, bool ASYNC, class T>
__device__ __forceinline__ void fill(T& tile, const Element* x, unsigned pitch, unsigned start = 0, unsigned last = ~0u) {
    constexpr unsigned AT_ONCE = THREADS / T::CHUNKS;  // rows
    unsigned row = threadIdx.x / T::CHUNKS, column = threadIdx.x % T::CHUNKS * CHUNK;
    if (AT_ONCE > T::ROWS && row >= T::ROWS) return;  // a small tile needs only some of the threads
    UNROLLED(turn, (T::ROWS + AT_ONCE - 1) / AT_ONCE) {
        unsigned top = turn * AT_ONCE;
        const Element* from = x + (min(start + top + row, last) * pitch + column);
        if constexpr (ASYNC && __CUDA_ARCH__ >= 800) {
            // The swizzle repeats every eight rows, so whole groups of eight are added afterwards.
            unsigned to = tile.address() + (T::index(top % 8 + row, column) + top / 8 * 8 * T::COLUMNS) * sizeof(Element);
            asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" :: "r"(to), "l"(from) : "memory");
        } else {
            *(uint4*)tile.at(top + row, column) = *(const uint4*)from;
        }
    }
}

// A thread waits for its own copies only, so a barrier must follow.
__device__ __forceinline__ void wait_for_copies() {
    if constexpr (__CUDA_ARCH__ >= 800) asm volatile("cp.async.wait_all;" ::: "memory");
}
