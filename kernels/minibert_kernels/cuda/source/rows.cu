// Kernels in which a block takes one row of an (m, n) matrix.

// A row's maximum, and the sum of exp(x - maximum), in one pass.
__device__ __forceinline__ void normaliser(const float* x, int n, float& peak, float& total) {
    float own_peak = LOWEST, own_total = 0.0f;
    EACH_COLUMN(j, n) {
        float higher = fmaxf(own_peak, x[j]);
        own_total = own_total * __expf(own_peak - higher) + __expf(x[j] - higher);
        own_peak = higher;
    }
    peak = across_block<true>(own_peak);
    total = across_block(own_total * __expf(own_peak - peak));
}

extern "C" __global__ void softmax(float* y, const float* x, int n) {
    size_t row = (size_t)blockIdx.x * n;
    float peak, total;
    normaliser(x + row, n, peak, total);
    EACH_COLUMN(j, n) y[row + j] = __expf(x[row + j] - peak) / total;
}

extern "C" __global__ void softmax_backward(float* dx, const float* dy, const float* y, int n) {
    size_t row = (size_t)blockIdx.x * n;
    float mean = 0.0f;
    EACH_COLUMN(j, n) mean += dy[row + j] * y[row + j];
    mean = across_block(mean);
    EACH_COLUMN(j, n) dx[row + j] = y[row + j] * (dy[row + j] - mean);
}

// Each row's loss and its gradient, both already multiplied by `weight`.
extern "C" __global__ void cross_entropy(
    float* losses, float* dlogits, const float* logits, const int* targets, float weight, int n
) {
    size_t row = (size_t)blockIdx.x * n;
    int target = targets[blockIdx.x];
    float peak, total;
    normaliser(logits + row, n, peak, total);
    if (threadIdx.x == 0) losses[blockIdx.x] = weight * (logf(total) + (peak - logits[row + target]));
    EACH_COLUMN(j, n) {
        float probability = __expf(logits[row + j] - peak) / total;
        dlogits[row + j] = weight * (probability - (j == target ? 1.0f : 0.0f));
    }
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

extern "C" __global__ void gather(float* y, const float* table, const int* ids, int n) {
    EACH_COLUMN(j, n) y[(size_t)blockIdx.x * n + j] = table[(size_t)ids[blockIdx.x] * n + j];
}

// Block b adds the rows order[starts[b]] to order[starts[b + 1] - 1] of dy, which all have the id
// ids[b]. Atomics would be simpler, but their order, and so their rounding, changes from run to run.
extern "C" __global__ void scatter_add(
    float* table, const float* dy, const int* ids, const int* starts, const int* order, int n
) {
    int j = blockIdx.y * blockDim.x + threadIdx.x;
    if (j >= n) return;
    float sum = 0.0f;
    for (int i = starts[blockIdx.x]; i < starts[blockIdx.x + 1]; i++) sum += dy[(size_t)order[i] * n + j];
    table[(size_t)ids[blockIdx.x] * n + j] += sum;
}

// sums[j] += the sum over i of x[i, j], or of x[i, j] * factors[i, j]: the gradient of a bias or of
// gamma. A block takes 32 columns, and its warps share out the rows.
extern "C" __global__ void column_sums(
    float* sums, const float* x, const float* factors, int m, int n
) {
    __shared__ float partial[WARP][WARP];
    int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP, warps = blockDim.x / WARP;
    int j = blockIdx.x * WARP + lane;
    float sum = 0.0f;
    for (int i = warp; i < m && j < n; i += warps) {
        size_t at = (size_t)i * n + j;
        sum += factors ? x[at] * factors[at] : x[at];
    }
    partial[warp][lane] = sum;
    __syncthreads();
    if (warp == 0 && j < n) {
        for (int other = 1; other < warps; other++) sum += partial[other][lane];
        sums[j] += sum;
    }
}
