// The optimiser. Block b takes spans[2b] to spans[2b + 1] of the flat buffers, with the relative
// rate rates[2b] and the weight decay rates[2b + 1].

#include "common.cuh"

// Each block sums the squares of its span's gradients. A frozen span, whose rate is 0, adds nothing.
extern "C" __global__ void squares(
    float* sums, const float* grads, const long long* spans, const float* rates
) {
    float sum = 0.0f;
    long long stop = rates[2 * blockIdx.x] != 0.0f ? spans[2 * blockIdx.x + 1] : 0;
#pragma unroll 8  // so that several reads are under way at once
    for (long long i = spans[2 * blockIdx.x] + threadIdx.x; i < stop; i += blockDim.x) {
        sum += grads[i] * grads[i];
    }
    sum = across_block(sum);
    if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}

// One block adds up what `squares` left.
extern "C" __global__ void root_of_sum(float* norm, const float* sums, int n) {
    float sum = 0.0f;
    EACH_COLUMN(j, n) sum += sums[j];
    sum = across_block(sum);
    if (threadIdx.x == 0) *norm = sqrtf(sum);
}

// Clipping, AdamW and clearing the gradient, in one pass. The gains are 1 - beta1 and 1 - beta2, and
// each correction is 1 / (1 - beta^step).
extern "C" __global__ void adamw(
    float* values, float* grads, float* mean, float* square, const long long* spans,
    const float* rates, float lr, float clip, float gain1, float gain2, float eps,
    float correction1, float correction2
) {
    float rate = rates[2 * blockIdx.x], decay = rates[2 * blockIdx.x + 1];
    long long stop = spans[2 * blockIdx.x + 1];
    for (long long i = spans[2 * blockIdx.x] + threadIdx.x; i < stop; i += blockDim.x) {
        if (rate != 0.0f) {
            // All four reads come before any write, so that they are under way together.
            float g = grads[i] * clip, m = mean[i], v = square[i], w = values[i];
            mean[i] = m += gain1 * (g - m);
            square[i] = v += gain2 * (g * g - v);
            float step = m * correction1 / (sqrtf(v * correction2) + eps);
            values[i] = w - lr * rate * (step + decay * w);
        }
        grads[i] = 0.0f;
    }
}
