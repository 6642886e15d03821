// The softmax of each row, one thread a row, with the maximum taken out so that nothing overflows.
#include <math.h>

// mapo: --grid ceil(rows/128) --block 128 --arg rows=8192 --arg cols=1024
__global__ void softmax(const float* logits, float* probs, int rows, int cols) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    const float* in = logits + (size_t)row * cols;
    float* out = probs + (size_t)row * cols;

    float largest = -INFINITY;
    for (int j = 0; j < cols; j++) largest = fmaxf(largest, in[j]);

    float total = 0.0f;
    for (int j = 0; j < cols; j++) total += expf(in[j] - largest);

    for (int j = 0; j < cols; j++) out[j] = expf(in[j] - largest) / total;
}
