// examples/matvec.cu with a warp to a row.
#include <cuda_fp16.h>

// mapo: --grid ceil(rows/8) --block 32,8
__global__ void matvec(const float* a, const float* x, float* y, int rows, int cols) {
    int row = blockIdx.x * 8 + threadIdx.y;
    if (row >= rows) return;
    float sum = 0.0f;
    for (int col = threadIdx.x; col < cols; col += 32) sum += a[row * cols + col] * x[col];
    for (int step = 16; step > 0; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
    if (threadIdx.x == 0) y[row] = sum;
}
