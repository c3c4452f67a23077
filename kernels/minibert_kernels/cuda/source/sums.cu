// Sums down the columns of an (m, n) matrix: the gradient of a bias, or of a layer norm's weights.
//
// A block for every 32 columns would leave most of a large GPU idle. So in a first stage many blocks
// each sum some of the rows, and a second stage adds up their sums. A block is 32 threads wide.

#include "elements.cuh"

// partials[0] sums x; and with `factors`, partials[1] sums x * factors. The rows of x lie `pitch`
// elements apart, and the grid is (columns, parts).
extern "C" __global__ void partial_sums(float* partials, const Element* x, const float* factors, int m, int n, int pitch) {
    int j = blockIdx.x * WARP + threadIdx.x;
    float sum = 0.0f, weighted = 0.0f;
    for (int i = blockIdx.y * blockDim.y + threadIdx.y; i < m && j < n; i += gridDim.y * blockDim.y) {
        float value = widen(x[(size_t)i * pitch + j]);
        sum += value;
        if (factors) weighted += value * factors[(size_t)i * pitch + j];
    }
    sum = down_block(sum), weighted = down_block(weighted);
    if (threadIdx.y != 0 || j >= n) return;
    partials[(size_t)blockIdx.y * n + j] = sum;
    if (factors) partials[(size_t)(gridDim.y + blockIdx.y) * n + j] = weighted;
}

// first += scale * the sum of the m rows of partials[0]; and likewise for second, if the grid is two high.
extern "C" __global__ void add_sums(float* first, float* second, const float* partials, float scale, int m, int n) {
    int j = blockIdx.x * WARP + threadIdx.x;
    float sum = 0.0f;
    for (int i = threadIdx.y; i < m && j < n; i += blockDim.y) sum += partials[(size_t)(blockIdx.y * m + i) * n + j];
    sum = down_block(sum);
    if (threadIdx.y == 0 && j < n) (blockIdx.y ? second : first)[j] += scale * sum;
}
