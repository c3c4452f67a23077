// Between float32 and Element, for matrices of any shape. Each row of threads takes a row. The host
// picks a block's height to divide the number of rows, so no thread is past the end.

#include "elements.cuh"

// Rows of n numbers become rows of `wider`, with zeros on the right.
extern "C" __global__ void narrow_rows(Element* y, const float* x, int n, int wider) {
    size_t row = (size_t)blockIdx.x * blockDim.y + threadIdx.y;
    EACH_COLUMN(j, wider) y[row * wider + j] = narrow(j < n ? x[row * n + j] : 0.0f);
}

// And back, without the zeros.
extern "C" __global__ void widen_rows(float* x, const Element* y, int n, int wider) {
    size_t row = (size_t)blockIdx.x * blockDim.y + threadIdx.y;
    EACH_COLUMN(j, n) x[row * n + j] = widen(y[row * wider + j]);
}
