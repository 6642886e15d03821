// Rewritten by Mapo, with this recipe:
//   mapo recipe 1
//   cudaize y=row:4
//   reduce j x=32
// It assumes that:
//   - The old launch covered the whole range of row, with one thread for each.
//   - No loop ends within one step of the largest value of its index's type.
//   - Buffers that are written do not overlap other buffers.
//   - Where -0 and +0 tie for a maximum or a minimum, either will do.
//   - Floating-point sums are added up in another order, which changes their rounding.
// The launch was: --grid ceil(m/128) --block 128
// mapo: --grid ceil(m/4) --block 32,4 --arg m=8192 --arg n=1024
__global__ void __launch_bounds__(128)
softmax(const float* scores, float* weights, int m, int n) {
    constexpr int BLOCK_Y = 4;
    constexpr int BLOCK_X = 32;

    // Any other launch would give wrong numbers.
    if (blockDim.x != BLOCK_X || blockDim.y != BLOCK_Y || blockDim.z != 1 ||
        (long long)gridDim.x * BLOCK_Y < m) {
        __trap();
    }

    const int row = blockIdx.x * BLOCK_Y + threadIdx.y;
    if (row >= m) return;

    // Taking out the largest keeps expf from overflowing.
    float largest = scores[(size_t)row * n];
    for (int j = threadIdx.x; j < n; j += BLOCK_X) largest = fmaxf(largest, scores[(size_t)row * n + j]);
    #pragma unroll
    for (int distance = 1; distance < BLOCK_X; distance *= 2) {
        const float other_largest = __shfl_xor_sync(0xffffffff, largest, distance);
        largest = fmaxf(largest, other_largest);
    }

    float sum = 1e-6f;
    if (threadIdx.x != 0) sum = 0.0f;
    for (int j = threadIdx.x; j < n; j += BLOCK_X) {
        weights[(size_t)row * n + j] = expf(scores[(size_t)row * n + j] - largest);
        sum += weights[(size_t)row * n + j];
    }
    #pragma unroll
    for (int distance = 1; distance < BLOCK_X; distance *= 2) {
        sum += __shfl_xor_sync(0xffffffff, sum, distance);
    }
    __syncwarp();
    for (int j = threadIdx.x; j < n; j += BLOCK_X) weights[(size_t)row * n + j] /= sum;
}
