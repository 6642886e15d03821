// examples/softmax.cu with a warp to a row, and the maximum and the total found in one pass.
#include <cfloat>

// mapo: --grid rows --block 32
__global__ void softmax(const float* logits, float* probs, int rows, int cols) {
    const float* in = logits + (size_t)blockIdx.x * cols;
    float largest = -FLT_MAX, total = 0.0f;
    for (int j = threadIdx.x; j < cols; j += 32) {
        float larger = fmaxf(largest, in[j]);
        total = total * expf(largest - larger) + expf(in[j] - larger);
        largest = larger;
    }
    float top = largest;
    for (int step = 16; step > 0; step /= 2) top = fmaxf(top, __shfl_xor_sync(~0u, top, step));
    total *= expf(largest - top);
    for (int step = 16; step > 0; step /= 2) total += __shfl_xor_sync(~0u, total, step);
    float scale = 1.0f / total;
    for (int j = threadIdx.x; j < cols; j += 32) probs[(size_t)blockIdx.x * cols + j] = expf(in[j] - top) * scale;
}
