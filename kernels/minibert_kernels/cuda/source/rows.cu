// The float32 kernels in which a block takes one row of an (m, n) matrix, of any width.

#include "common.cuh"

extern "C" __global__ void softmax(float* y, const float* x, int n) {
    size_t row = (size_t)blockIdx.x * n;
    float peak, total;
    normaliser(x + row, nullptr, n, peak, total);
    EACH_COLUMN(j, n) y[row + j] = __expf(x[row + j] - peak) / total;
}

extern "C" __global__ void softmax_backward(float* dx, const float* dy, const float* y, int n) {
    size_t row = (size_t)blockIdx.x * n;
    float mean = 0.0f;
    EACH_COLUMN(j, n) mean += dy[row + j] * y[row + j];
    mean = across_block(mean);
    EACH_COLUMN(j, n) dx[row + j] = y[row + j] * (dy[row + j] - mean);
}

extern "C" __global__ void dropout(
    float* y, const float* x, const unsigned* keys, unsigned threshold, float scale, int n
) {
    size_t row = (size_t)blockIdx.x * n;
    EACH_COLUMN(j, n) y[row + j] = x[row + j] * kept(keys[blockIdx.x], j, threshold, scale);
}

// y = LayerNorm(residual + Dropout(x)). A thread rereads only what it wrote itself.
extern "C" __global__ void layer_norm(
    float* y, float* x_hat, float* inv_std, const float* x, const float* residual,
    const float* gamma, const float* beta, float eps,
    const unsigned* keys, unsigned threshold, float scale, int n
) {
    size_t row = (size_t)blockIdx.x * n;
    unsigned key = keys ? keys[blockIdx.x] : 0;
    float sum = 0.0f, squares = 0.0f;
    EACH_COLUMN(j, n) {
        float value = x[row + j] * kept(key, j, threshold, scale);
        if (residual) value += residual[row + j];
        x_hat[row + j] = value;
        sum += value;
    }
    float mean = across_block(sum) / n;
    EACH_COLUMN(j, n) squares += (x_hat[row + j] - mean) * (x_hat[row + j] - mean);
    float factor = rsqrtf(across_block(squares) / n + eps);
    if (threadIdx.x == 0) inv_std[blockIdx.x] = factor;
    EACH_COLUMN(j, n) {
        float hat = (x_hat[row + j] - mean) * factor;
        x_hat[row + j] = hat;
        y[row + j] = hat * gamma[j] + beta[j];
    }
}

extern "C" __global__ void layer_norm_backward(
    float* dx, float* dsum, const float* dy, const float* x_hat, const float* inv_std,
    const float* gamma, const unsigned* keys, unsigned threshold, float scale, int n
) {
    size_t row = (size_t)blockIdx.x * n;
    float sum = 0.0f, weighted = 0.0f;
    EACH_COLUMN(j, n) {
        sum += dy[row + j] * gamma[j];
        weighted += dy[row + j] * gamma[j] * x_hat[row + j];
    }
    float through_mean = across_block(sum) / n, through_variance = across_block(weighted) / n;
    EACH_COLUMN(j, n) {
        float d = dy[row + j] * gamma[j] - through_mean - x_hat[row + j] * through_variance;
        d *= inv_std[blockIdx.x];
        dsum[row + j] = d;
        if (keys) dx[row + j] = d * kept(keys[blockIdx.x], j, threshold, scale);
    }
}

// GELU(x + bias); or, given dy, the gradient of x.
extern "C" __global__ void bias_gelu(
    float* out, const float* dy, const float* x, const float* bias, int approximate, int n
) {
    size_t row = (size_t)blockIdx.x * n;
    EACH_COLUMN(j, n) {
        float z = x[row + j] + (bias ? bias[j] : 0.0f), cdf, pdf;
        normal(z, approximate, cdf, pdf);
        out[row + j] = dy ? dy[row + j] * (cdf + z * pdf) : z * cdf;
    }
}

// tanh(x); or, given dy, the gradient of x.
extern "C" __global__ void squash(float* out, const float* dy, const float* x, int n) {
    size_t row = (size_t)blockIdx.x * n;
    EACH_COLUMN(j, n) {
        float y = tanhf(x[row + j]);
        out[row + j] = dy ? dy[row + j] * (1.0f - y * y) : y;
    }
}

extern "C" __global__ void add_bias(float* y, const float* bias, int n) {
    EACH_COLUMN(j, n) y[(size_t)blockIdx.x * n + j] += bias[j];
}

extern "C" __global__ void gather(float* y, const float* table, const int* ids, int n) {
    EACH_COLUMN(j, n) y[(size_t)blockIdx.x * n + j] = table[(size_t)ids[blockIdx.x] * n + j];
}

// Block b adds the rows order[starts[b]] to order[starts[b + 1] - 1] of dy, which all have one id, to
// that id's row of the table. It takes 32 columns at a time, and its warps share out the rows.
// Atomics would be simpler, but their order, and so their rounding, changes from run to run.
extern "C" __global__ void scatter_add(
    float* table, const float* dy, const int* ids, const int* order, const int* starts, int n
) {
    int first = starts[blockIdx.x], stop = starts[blockIdx.x + 1];
    float* row = table + (size_t)ids[order[first]] * n;
    for (int left = blockIdx.y * WARP; left < n; left += gridDim.y * WARP) {
        int j = left + threadIdx.x;
        float sum = 0.0f;
#pragma unroll 4
        for (int i = first + threadIdx.y; i < stop && j < n; i += blockDim.y) sum += dy[(size_t)order[i] * n + j];
        sum = down_block(sum);
        if (threadIdx.y == 0 && j < n) row[j] += sum;
    }
}
