// A bias, the softmax, the cross-entropy and its gradient, in one kernel. A block takes a row.

#include "elements.cuh"

// Each row's loss times `weight`, and its gradient times `gain`. Rows lie `pitch` apart, and the bias
// may be null. The second pass over a row finds it in the cache.
extern "C" __global__ void cross_entropy(
    float* losses, Element* dlogits, const float* logits, const float* bias, const int* targets,
    float weight, float gain, int n, int pitch
) {
    logits += (size_t)blockIdx.x * pitch, dlogits += (size_t)blockIdx.x * pitch;
    int target = targets[blockIdx.x];
    float peak, total;
    normaliser(logits, bias, n, peak, total);
    EACH_COLUMN(j, n) {
        float shifted = logits[j] + (bias ? bias[j] : 0.0f) - peak;
        if (j == target) losses[blockIdx.x] = weight * (logf(total) - shifted);
        dlogits[j] = narrow(gain * (__expf(shifted) / total - (j == target ? 1.0f : 0.0f)));
    }
}
