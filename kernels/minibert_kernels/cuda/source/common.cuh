// What all the kernels share. They are compiled at run time by NVRTC, which has no headers.

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffffu;
constexpr float LOWEST = -3e38f;  // not -inf, because -inf - -inf is NaN

// The reference's hash, from which every dropout mask comes.
__device__ __forceinline__ unsigned fold(unsigned key, unsigned number) {
    unsigned x = key + number * 0x9E3779B9u;
    x = (x ^ (x >> 16)) * 0x85EBCA6Bu;
    x = (x ^ (x >> 13)) * 0xC2B2AE35u;
    return x ^ (x >> 16);
}

// What dropout multiplies one column of a row by.
__device__ __forceinline__ float kept(unsigned key, int column, unsigned threshold, float scale) {
    return threshold == 0 || fold(key, column) >= threshold ? scale : 0.0f;
}

// The sum, or the maximum, over each group of WIDTH neighbouring lanes.
template <int WIDTH = WARP, bool MAXIMUM = false>
__device__ __forceinline__ float across_lanes(float value) {
#pragma unroll
    for (int distance = WIDTH / 2; distance > 0; distance /= 2) {
        float other = __shfl_xor_sync(ALL_LANES, value, distance);
        value = MAXIMUM ? fmaxf(value, other) : value + other;
    }
    return value;
}

// The same over a whole block of whole warps.
template <bool MAXIMUM = false>
__device__ __forceinline__ float across_block(float value) {
    __shared__ float partial[WARP];
    int lane = threadIdx.x % WARP;
    value = across_lanes<WARP, MAXIMUM>(value);
    if (lane == 0) partial[threadIdx.x / WARP] = value;
    __syncthreads();
    value = lane < blockDim.x / WARP ? partial[lane] : MAXIMUM ? LOWEST : 0.0f;
    __syncthreads();  // the next reduction must not overwrite it too soon
    return across_lanes<WARP, MAXIMUM>(value);
}

// Visit the columns of a row, a block's threads side by side.
#define EACH_COLUMN(j, n) for (int j = threadIdx.x; j < (n); j += blockDim.x)
