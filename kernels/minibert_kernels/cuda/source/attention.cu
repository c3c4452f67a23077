// FlashAttention over packed sequences, forward and backward, with dropout.
//
// A block owns OWN tokens of one head of one sequence, 16 to a warp, and the other tokens pass
// through shared memory OTHER at a time. Every product is made of 16 x 8 pieces in the layout of
// the tensor cores: lane (g, t) = (lane / 4, lane % 4) holds rows g and g + 8, at columns 2t and
// 2t + 1. The host defines D (the head size, rounded up to a multiple of 8) and MIXED.

constexpr int OWN = 64, OTHER = 16, THREADS = OWN / 16 * WARP;

#if MIXED
typedef unsigned short Stored;  // the bits of a float16
constexpr int PAD = 8;          // so that the eight rows of a piece start in different banks
__device__ __forceinline__ Stored stored(float x) {
    Stored half;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(x));
    return half;
}
__device__ __forceinline__ float rounded(float x) {
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(stored(x)));
    return x;
}
#else
typedef float Stored;
constexpr int PAD = 4;
__device__ __forceinline__ Stored stored(float x) { return x; }
__device__ __forceinline__ float rounded(float x) { return x; }
#endif
constexpr int PITCH = D + PAD, WEIGHT_PITCH = OTHER + PAD;

// c (16 x 8) += a (16 x K) times b (K x 8), where b[k][n] is at b[k * down + n * across].
template <int K>
__device__ __forceinline__ void multiply(
    float (&c)[4], const Stored* a, int pitch, const Stored* b, int down, int across
) {
    int g = threadIdx.x % WARP / 4, t = threadIdx.x % 4;
#if MIXED
#pragma unroll
    for (int k = 2 * t; k < K + 2 * t; k += 8) {
        unsigned upper = a[g * pitch + k] | (unsigned)a[g * pitch + k + 1] << 16;
        unsigned lower = a[(g + 8) * pitch + k] | (unsigned)a[(g + 8) * pitch + k + 1] << 16;
        unsigned right = b[k * down + g * across] | (unsigned)b[(k + 1) * down + g * across] << 16;
        asm volatile(
            "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
            : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
            : "r"(upper), "r"(lower), "r"(right));
    }
#else
#pragma unroll 4
    for (int k = 0; k < K; k++) {
        float upper = a[g * pitch + k], lower = a[(g + 8) * pitch + k];
        float left = b[k * down + 2 * t * across], right = b[k * down + (2 * t + 1) * across];
        c[0] += upper * left, c[1] += upper * right, c[2] += lower * left, c[3] += lower * right;
    }
#endif
}

// Where element e of a lane's piece lies: its row in the block, and its column.
__device__ __forceinline__ int row_of(int e) { return threadIdx.x / WARP * 16 + threadIdx.x % WARP / 4 + e / 2 * 8; }
__device__ __forceinline__ int column_of(int piece, int e) { return piece * 8 + threadIdx.x % 4 * 2 + e % 2; }
#define EACH_ELEMENT(piece, e, columns) \
    _Pragma("unroll") for (int piece = 0; piece < (columns) / 8; piece++) \
    _Pragma("unroll") for (int e = 0; e < 4; e++)

// c += this warp's rows of `own`, times `other` transposed.
__device__ __forceinline__ void compare(float (&c)[OTHER / 8][4], const Stored* own, const Stored* other) {
#pragma unroll
    for (int piece = 0; piece < OTHER / 8; piece++) {
        multiply<D>(c[piece], own + threadIdx.x / WARP * 16 * PITCH, PITCH, other + piece * 8 * PITCH, 1, PITCH);
    }
}

// c += weights times `other`. The weights go by way of this warp's rows of `scratch`.
__device__ __forceinline__ void combine(
    float (&c)[D / 8][4], const float (&weights)[OTHER / 8][4], Stored* scratch, const Stored* other
) {
    EACH_ELEMENT(piece, e, OTHER) scratch[row_of(e) * WEIGHT_PITCH + column_of(piece, e)] = stored(weights[piece][e]);
    __syncwarp();
#pragma unroll
    for (int piece = 0; piece < D / 8; piece++) {
        multiply<OTHER>(c[piece], scratch + threadIdx.x / WARP * 16 * WEIGHT_PITCH, WEIGHT_PITCH, other + piece * 8, PITCH, 1);
    }
    __syncwarp();
}

// Copy ROWS tokens from `start` on, with zeros past the sequence's end and past the head's.
template <int ROWS>
__device__ __forceinline__ void load(Stored* tile, const float* x, int pitch, int start, int length, int d) {
    for (int at = threadIdx.x; at < ROWS * D; at += THREADS) {
        int row = at / D, f = at % D;
        bool real = start + row < length && f < d;
        tile[row * PITCH + f] = stored(real ? x[(size_t)(start + row) * pitch + f] : 0.0f);
    }
}

__device__ __forceinline__ void store(float* x, const float (&c)[D / 8][4], int pitch, int start, int length, int d) {
    EACH_ELEMENT(piece, e, D) {
        int row = start + row_of(e), f = column_of(piece, e);
        if (row < length && f < d) x[(size_t)row * pitch + f] = c[piece][e];
    }
}

// The grid is (sequence, head, tile). stats is (N, A, 3): each query's maximum, its sum, and later
// the sum of dy * y, which equals that of weights * dweights in softmax's backward.
extern "C" __global__ void __launch_bounds__(THREADS) attention(
    float* y, float* stats, const float* qkv, const int* bounds, int d, int causal,
    const unsigned* keys, unsigned threshold, float scale
) {
    __shared__ Stored q[OWN * PITCH], k[OTHER * PITCH], v[OTHER * PITCH], scratch[OWN * WEIGHT_PITCH];
    int first = bounds[blockIdx.x], length = bounds[blockIdx.x + 1] - first, top = blockIdx.z * OWN;
    int head = blockIdx.y, heads = gridDim.y, h = heads * d;
    if (top >= length) return;
    qkv += (size_t)first * 3 * h + head * d;
    float root = rsqrtf((float)d), out[D / 8][4] = {}, peak[2] = {LOWEST, LOWEST}, total[2] = {};
    unsigned key[2] = {};
#pragma unroll
    for (int r = 0; r < 2; r++) {
        if (keys) key[r] = fold(keys[first + min(top + row_of(2 * r), length - 1)], head);
    }
    load<OWN>(q, qkv, 3 * h, top, length, d);
    for (int start = 0; start < (causal ? min(length, top + OWN) : length); start += OTHER) {
        load<OTHER>(k, qkv + h, 3 * h, start, length, d);
        load<OTHER>(v, qkv + 2 * h, 3 * h, start, length, d);
        __syncthreads();
        float s[OTHER / 8][4] = {}, higher[2] = {peak[0], peak[1]}, shrink[2];
        compare(s, q, k);
        EACH_ELEMENT(piece, e, OTHER) {
            int j = start + column_of(piece, e);
            s[piece][e] = j < length && (!causal || j <= top + row_of(e)) ? s[piece][e] * root : LOWEST;
            higher[e / 2] = fmaxf(higher[e / 2], s[piece][e]);
        }
#pragma unroll
        for (int r = 0; r < 2; r++) {  // four lanes share a row
            higher[r] = across_lanes<4, true>(higher[r]);
            shrink[r] = __expf(peak[r] - higher[r]);
            peak[r] = higher[r];
            total[r] *= shrink[r];
        }
        EACH_ELEMENT(piece, e, OTHER) {
            float weight = __expf(s[piece][e] - peak[e / 2]);
            total[e / 2] += weight;
            s[piece][e] = weight * kept(key[e / 2], start + column_of(piece, e), threshold, 1.0f);
        }
        EACH_ELEMENT(piece, e, D) out[piece][e] *= shrink[e / 2];
        combine(out, s, scratch, v);
        __syncthreads();
    }
#pragma unroll
    for (int r = 0; r < 2; r++) {
        total[r] = across_lanes<4>(total[r]);
        size_t at = ((size_t)(first + top + row_of(2 * r)) * heads + head) * 3;
        if (top + row_of(2 * r) < length && threadIdx.x % 4 == 0) stats[at] = peak[r], stats[at + 1] = total[r];
    }
    EACH_ELEMENT(piece, e, D) out[piece][e] *= scale / total[e / 2];
    store(y + (size_t)first * h + head * d, out, h, top, length, d);
}

// A warp for each head of each token. dy is rounded as the products round it, because this sum is
// taken away from theirs, and where one weight is near 1 the two must cancel.
extern "C" __global__ void attention_means(float* stats, const float* dy, const float* y, int rows, int d) {
    size_t row = ((size_t)blockIdx.x * blockDim.x + threadIdx.x) / WARP;
    if (row >= rows) return;
    float sum = 0.0f;
    for (int f = threadIdx.x % WARP; f < d; f += WARP) sum += rounded(dy[row * d + f]) * y[row * d + f];
    sum = across_lanes(sum);
    if (threadIdx.x % WARP == 0) stats[row * 3 + 2] = sum;
}

// dQ sums over keys, and dK and dV over queries. So a block owns queries (with their dy) and visits
// the keys (with their values), or the other way round, and no two blocks write to one place.
template <bool OWN_KEYS>
__device__ __forceinline__ void backward(
    float* dqkv, const float* dy, const float* stats, const float* qkv, const int* bounds, int d,
    int causal, const unsigned* keys, unsigned threshold, float scale
) {
    __shared__ Stored own1[OWN * PITCH], own2[OWN * PITCH], other1[OTHER * PITCH], other2[OTHER * PITCH];
    __shared__ Stored scratch[OWN * WEIGHT_PITCH];
    int first = bounds[blockIdx.x], length = bounds[blockIdx.x + 1] - first, top = blockIdx.z * OWN;
    int head = blockIdx.y, heads = gridDim.y, h = heads * d;
    if (top >= length) return;
    qkv += (size_t)first * 3 * h + head * d;
    dqkv += (size_t)first * 3 * h + head * d;
    dy += (size_t)first * h + head * d;
    float root = rsqrtf((float)d), grad[D / 8][4] = {}, dv[D / 8][4] = {};
    load<OWN>(own1, OWN_KEYS ? qkv + h : qkv, 3 * h, top, length, d);
    load<OWN>(own2, OWN_KEYS ? qkv + 2 * h : dy, OWN_KEYS ? 3 * h : h, top, length, d);
    for (int start = 0; start < length; start += OTHER) {
        load<OTHER>(other1, OWN_KEYS ? qkv : qkv + h, 3 * h, start, length, d);
        load<OTHER>(other2, OWN_KEYS ? dy : qkv + 2 * h, OWN_KEYS ? h : 3 * h, start, length, d);
        __syncthreads();
        float weights[OTHER / 8][4] = {}, dscores[OTHER / 8][4] = {};
        compare(weights, own1, other1);  // the scores, for now
        compare(dscores, own2, other2);  // and the gradient of the dropped weights
        EACH_ELEMENT(piece, e, OTHER) {
            int mine = top + row_of(e), theirs = start + column_of(piece, e);
            int i = OWN_KEYS ? theirs : mine, j = OWN_KEYS ? mine : theirs;
            float dropped = 0.0f, dscore = 0.0f;
            if (i < length && j < length && (!causal || j <= i)) {
                const float* stat = stats + ((size_t)(first + i) * heads + head) * 3;
                float weight = __expf(weights[piece][e] * root - stat[0]) / stat[1];
                dropped = weight * kept(keys ? fold(keys[first + i], head) : 0, j, threshold, scale);
                dscore = (dropped * dscores[piece][e] - weight * stat[2]) * root;
            }
            weights[piece][e] = dropped, dscores[piece][e] = dscore;
        }
        combine(grad, dscores, scratch, other1);
        if (OWN_KEYS) combine(dv, weights, scratch, other2);
        __syncthreads();
    }
    store(OWN_KEYS ? dqkv + h : dqkv, grad, 3 * h, top, length, d);
    if (OWN_KEYS) store(dqkv + 2 * h, dv, 3 * h, top, length, d);
}

extern "C" __global__ void __launch_bounds__(THREADS) attention_dq(
    float* dqkv, const float* dy, const float* stats, const float* qkv, const int* bounds, int d,
    int causal, const unsigned* keys, unsigned threshold, float scale
) {
    backward<false>(dqkv, dy, stats, qkv, bounds, d, causal, keys, threshold, scale);
}

extern "C" __global__ void __launch_bounds__(THREADS) attention_dkv(
    float* dqkv, const float* dy, const float* stats, const float* qkv, const int* bounds, int d,
    int causal, const unsigned* keys, unsigned threshold, float scale
) {
    backward<true>(dqkv, dy, stats, qkv, bounds, d, causal, keys, threshold, scale);
}
