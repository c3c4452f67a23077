// All that lies between an encoder's products and its attention, with 16-bit activations.
//
// Each of these kernels is bound by memory, so each does every cheap job that it has the numbers for:
// a bias, dropout, a residual, a cast, or the first stage of a sum down the columns (see sums.cu).
// A thread takes eight neighbouring columns, so n is a multiple of 8.

#include "elements.cuh"

// No kernel of ours stands between the product that makes Q, K and V and the attention that reads
// them. So the product adds its own bias: x W^T + b = [x, 1] [W, b]^T. A layer's input has EXTRA more
// columns for that. Two are ones, so that b can be the sum of two 16-bit numbers, and the rest are
// zeros, which keep each row a multiple of 128 bytes long.
__device__ __forceinline__ void store_extra(Element* row, int n, float first, float second, int thread, int threads) {
    for (int j = 8 * thread; j < EXTRA; j += 8 * threads) store(row + n + j, j ? Eight{} : Eight{{first, second}});
}

// The 16-bit copies of all the layers' matrices. blockIdx.y picks a row of `matrices`, which holds five
// numbers: the copy's place, the original's and its bias's in the model's flat buffer, its rows and its
// columns. A warp takes a row of the matrix.
extern "C" __global__ void narrow_weights(Element* copies, const float* flat, const long long* matrices) {
    const long long* matrix = matrices + 5 * blockIdx.y;
    long long to = matrix[0], from = matrix[1], bias = matrix[2];  // a bias of -1 is none
    int rows = matrix[3], n = matrix[4], pitch = bias < 0 ? n : n + EXTRA;
    for (int row = blockIdx.x * blockDim.y + threadIdx.y; row < rows; row += gridDim.x * blockDim.y) {
        Element* copy = copies + to + (size_t)row * pitch;
        for (int j = 8 * threadIdx.x; j < n; j += 8 * WARP) store(copy + j, load(flat + from + (size_t)row * n + j));
        if (bias < 0) continue;
        float b = flat[bias + row];
        store_extra(copy, n, b, b - widen(narrow(b)), threadIdx.x, WARP);
    }
}

// The first layer's input. A block takes a row, here and in the next two kernels.
extern "C" __global__ void narrow_input(Element* y, const float* x, int n) {
    size_t row = blockIdx.x;
    int j = 8 * threadIdx.x;
    if (j < n) store(y + row * (n + EXTRA) + j, load(x + row * n + j));
    store_extra(y + row * (n + EXTRA), n, 1.0f, 1.0f, threadIdx.x, blockDim.x);
}

// The gradient of a layer's input comes by up to three routes, any of which may be null: along the
// residual connection, through a product, and from a loss that read this hidden state.
__device__ __forceinline__ Eight sum_of_routes(const Element* residual, const Element* product, const float* loss, size_t at) {
    Eight a, b, c;
    if (residual) a = load(residual + at);
    if (product) b = load(product + at);
    if (loss) c = load(loss + at);
    UNROLLED(i, 8) a[i] += b[i] + c[i];
    return a;
}

extern "C" __global__ void input_gradient(float* dx, const Element* residual, const Element* product, const float* loss, int n) {
    size_t at = (size_t)blockIdx.x * n + 8 * threadIdx.x;
    if (8 * threadIdx.x < n) store(dx + at, sum_of_routes(residual, product, loss, at));
}

// y = LayerNorm(residual + Dropout(x + bias)). y and the residual have the EXTRA columns. `state`, if
// not null, is y in float32, for the model's caller; and x_hat, if not null, is for the backward pass.
extern "C" __global__ void add_and_norm(
    Element* y, float* state, Element* x_hat, float* inv_std, const Element* x, const float* bias,
    const Element* residual, const float* gamma, const float* beta, float eps,
    const unsigned* keys, unsigned threshold, float scale, int n
) {
    size_t row = blockIdx.x;
    int j = 8 * threadIdx.x;
    Eight value;
    float sum = 0.0f, squares = 0.0f;
    if (j < n) {
        Eight a = load(x + row * n + j), b = load(bias + j), r = load(residual + row * (n + EXTRA) + j);
        unsigned key = keys ? keys[row] : 0;
        UNROLLED(i, 8) sum += value[i] = r[i] + (a[i] + b[i]) * kept(key, j + i, threshold, scale);
    }
    float mean = across_block(sum) / n;
    if (j < n) UNROLLED(i, 8) value[i] -= mean, squares += value[i] * value[i];
    float factor = rsqrtf(across_block(squares) / n + eps);
    if (threadIdx.x == 0) inv_std[row] = factor;
    store_extra(y + row * (n + EXTRA), n, 1.0f, 1.0f, threadIdx.x, blockDim.x);
    if (j >= n) return;
    Eight g = load(gamma + j), b = load(beta + j), result;
    UNROLLED(i, 8) value[i] *= factor, result[i] = value[i] * g[i] + b[i];
    store(y + row * (n + EXTRA) + j, result);
    if (state) store(state + row * n + j, result);
    if (x_hat) store(x_hat + row * n + j, value);
}

// Add up the sums of a block's rows of threads, and write them as this block's row of `partials`.
__device__ __forceinline__ void store_sums(float* partials, Eight sums, int j, int n) {
    UNROLLED(i, 8) sums[i] = down_block(sums[i]);
    if (threadIdx.y == 0 && j < n) store(partials + (size_t)blockIdx.x * n + j, sums);
}

// dsum is the residual's gradient, and dx, after dropout, the product's. Each row of threads takes every
// so many rows. `partials` is (3, blocks, n): the gradients of gamma, beta and the bias.
extern "C" __global__ void __launch_bounds__(512) add_and_norm_backward(
    Element* dx, Element* dsum, float* partials, const Element* residual, const Element* product, const float* loss,
    const Element* x_hat, const float* inv_std, const float* gamma,
    const unsigned* keys, unsigned threshold, float scale, int m, int n
) {
    int j = 8 * threadIdx.x;
    Eight g = j < n ? load(gamma + j) : Eight{}, dgamma, dbeta, dbias;
    for (int first = blockIdx.x * blockDim.y; first < m; first += gridDim.x * blockDim.y) {
        size_t row = first + threadIdx.y, at = row * n + j;
        bool is_real = row < m && j < n;  // the others must still come to the barriers
        Eight d, hat;
        if (is_real) d = sum_of_routes(residual, product, loss, at), hat = load(x_hat + at);
        float sum = 0.0f, weighted = 0.0f;
        UNROLLED(i, 8) {
            dgamma[i] += d[i] * hat[i], dbeta[i] += d[i];
            d[i] *= g[i];
            sum += d[i], weighted += d[i] * hat[i];
        }
        float through_mean = across_block(sum) / n, through_variance = across_block(weighted) / n;
        if (!is_real) continue;
        float factor = inv_std[row];
        unsigned key = keys ? keys[row] : 0;
        UNROLLED(i, 8) d[i] = (d[i] - through_mean - hat[i] * through_variance) * factor;
        store(dsum + at, d);
        UNROLLED(i, 8) dbias[i] += d[i] *= kept(key, j + i, threshold, scale);
        store(dx + at, d);
    }
    size_t size = (size_t)gridDim.x * n;
    store_sums(partials, dgamma, j, n), store_sums(partials + size, dbeta, j, n), store_sums(partials + 2 * size, dbias, j, n);
}

// y = GELU(x + bias). The grid is (row, columns).
extern "C" __global__ void bias_gelu(Element* y, const Element* x, const float* bias, int approximate, int n) {
    int j = 8 * (blockIdx.y * blockDim.x + threadIdx.x);
    if (j >= n) return;
    Eight z = load(x + (size_t)blockIdx.x * n + j), b = load(bias + j);
    UNROLLED(i, 8) {
        float cdf, pdf;
        normal(z[i] += b[i], approximate, cdf, pdf);
        z[i] *= cdf;
    }
    store(y + (size_t)blockIdx.x * n + j, z);
}

// dy becomes dx, in place. `partials` is (blocks, n): the gradient of the bias.
extern "C" __global__ void __launch_bounds__(512) bias_gelu_backward(
    Element* dy, float* partials, const Element* x, const float* bias, int approximate, int m, int n
) {
    int j = 8 * (blockIdx.y * blockDim.x + threadIdx.x);
    Eight b = j < n ? load(bias + j) : Eight{}, dbias;
    for (size_t row = blockIdx.x * blockDim.y + threadIdx.y; row < m && j < n; row += gridDim.x * blockDim.y) {
        Eight z = load(x + row * n + j), d = load(dy + row * n + j);
        UNROLLED(i, 8) {
            float cdf, pdf;
            normal(z[i] += b[i], approximate, cdf, pdf);
            dbias[i] += d[i] *= cdf + z[i] * pdf;
        }
        store(dy + row * n + j, d);
    }
    store_sums(partials, dbias, j, n);
}

// The second stage of all the layers' sums, in one launch. A layer has eight vectors, and `size` partial
// sums in all. A row of `vectors` says where one's start among those, and how many rows and columns they
// have. places[layer][vector] is its place in the flat gradient.
//
// The grid is (columns, vector), and a block does its 32 columns for all the layers in turn. Layers may
// share their weights, as ALBERT's do, and two blocks that added to one gradient would race.
extern "C" __global__ void add_partials(
    float* flat, const float* partials, const long long* places, const int* vectors, int layers, int size
) {
    const int* vector = vectors + 3 * blockIdx.y;
    int j = blockIdx.x * WARP + threadIdx.x, m = vector[1], n = vector[2];
    if (blockIdx.x * WARP >= n) return;
    for (int layer = 0; layer < layers; layer++) {
        const float* rows = partials + (size_t)layer * size + vector[0];
        float sum = 0.0f;
        for (int i = threadIdx.y; i < m && j < n; i += blockDim.y) sum += rows[(size_t)i * n + j];
        sum = down_block(sum);
        if (threadIdx.y == 0 && j < n) flat[places[8 * layer + blockIdx.y] + j] += sum;
    }
}
