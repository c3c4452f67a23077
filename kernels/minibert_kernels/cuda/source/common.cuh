// What all the kernels share. They are compiled at run time by NVRTC, which has no standard
// headers. A kernel's name says what it computes, and its outputs are its first arguments.
//
// For a reader who knows C: a `__device__` function is one that kernels call, and `__forceinline__`
// pastes it in where it is called. A `template` is compiled afresh for each set of values in its <...>,
// which are therefore constants. A parameter such as `float& peak` is the caller's own variable, so it
// can carry a result back. A comma between two assignments does both, as one statement.
// `__launch_bounds__` promises the most threads that a block will have, so that the compiler knows how
// many registers each may take. A second number asks it to leave room for that many blocks at once.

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

// The same over a block of whole warps. In a block of several rows of threads, each row has its own.
template <bool MAXIMUM = false>
__device__ __forceinline__ float across_block(float value) {
    __shared__ float partial[WARP];
    int lane = threadIdx.x % WARP, warps = blockDim.x / WARP, first = threadIdx.y * warps;
    value = across_lanes<WARP, MAXIMUM>(value);
    if (lane == 0) partial[first + threadIdx.x / WARP] = value;
    __syncthreads();
    value = lane < warps ? partial[first + lane] : MAXIMUM ? LOWEST : 0.0f;
    __syncthreads();  // the next reduction must not overwrite it too soon
    return across_lanes<WARP, MAXIMUM>(value);
}

// The sum down each column of a block of threads, which only the first row of threads receives.
__device__ __forceinline__ float down_block(float value) {
    __shared__ float values[1024];
    values[threadIdx.y * blockDim.x + threadIdx.x] = value;
    __syncthreads();
    if (threadIdx.y == 0) {
#pragma unroll 1
        for (int y = 1; y < blockDim.y; y++) value += values[y * blockDim.x + threadIdx.x];
    }
    __syncthreads();  // as above
    return value;
}

// Visit the columns of a row, a block's threads side by side.
#define EACH_COLUMN(j, n) for (int j = threadIdx.x; j < (n); j += blockDim.x)

// A loop of a fixed length, written out in full. An array can live in registers only if every index
// into it is known when the kernel is compiled.
#define UNROLLED(i, n) _Pragma("unroll") for (int i = 0; i < (n); i++)

// The normal distribution's cdf and pdf, or GELU's tanh approximation of them.
__device__ __forceinline__ void normal(float x, int approximate, float& cdf, float& pdf) {
    if (approximate) {
        float t = tanhf(0.7978845608f * x * (1.0f + 0.044715f * x * x));
        cdf = 0.5f * (1.0f + t);
        pdf = 0.5f * (1.0f - t * t) * 0.7978845608f * (1.0f + 3.0f * 0.044715f * x * x);
    } else {
        cdf = 0.5f * (1.0f + erff(0.7071067812f * x));
        pdf = 0.3989422804f * __expf(-0.5f * x * x);
    }
}

// The maximum of a row plus its bias, if any, and the sum of exp(that - maximum), in one pass.
__device__ __forceinline__ void normaliser(const float* x, const float* bias, int n, float& peak, float& total) {
    float own_peak = LOWEST, own_total = 0.0f;
    EACH_COLUMN(j, n) {
        float value = x[j] + (bias ? bias[j] : 0.0f), higher = fmaxf(own_peak, value);
        own_total = own_total * __expf(own_peak - higher) + __expf(value - higher);
        own_peak = higher;
    }
    peak = across_block<true>(own_peak);
    total = across_block(own_total * __expf(own_peak - peak));
}
