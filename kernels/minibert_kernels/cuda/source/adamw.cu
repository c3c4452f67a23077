// The optimiser. Block b takes spans[2b] to spans[2b + 1] of the flat buffers, with the relative
// rate rates[2b] and the weight decay rates[2b + 1].

extern "C" __global__ void squares(
    float* sums, const float* grads, const long long* spans, const float* rates
) {
    float sum = 0.0f;
    long long stop = rates[2 * blockIdx.x] != 0.0f ? spans[2 * blockIdx.x + 1] : 0;
    for (long long i = spans[2 * blockIdx.x] + threadIdx.x; i < stop; i += blockDim.x) {
        sum += grads[i] * grads[i];
    }
    sum = across_block(sum);
    if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}

// Clipping, AdamW and clearing the gradient, in one pass.
extern "C" __global__ void adamw(
    float* values, float* grads, float* mean, float* square, const long long* spans,
    const float* rates, float lr, float clip, float gain1, float gain2, float eps,
    float correction1, float correction2
) {
    float rate = rates[2 * blockIdx.x], decay = rates[2 * blockIdx.x + 1];
    long long stop = spans[2 * blockIdx.x + 1];
    for (long long i = spans[2 * blockIdx.x] + threadIdx.x; i < stop; i += blockDim.x) {
        float g = grads[i] * clip;
        grads[i] = 0.0f;
        if (rate == 0.0f) continue;
        float m = mean[i] + gain1 * (g - mean[i]), v = square[i] + gain2 * (g * g - square[i]);
        mean[i] = m;
        square[i] = v;
        float step = m * correction1 / (sqrtf(v * correction2) + eps);
        values[i] -= lr * rate * (step + decay * values[i]);
    }
}
