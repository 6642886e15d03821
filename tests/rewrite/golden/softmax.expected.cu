// The original code.
static inline __device__ void softmax_as_written(dim3 gridDim, dim3 blockDim, dim3 blockIdx, dim3 threadIdx,
                                                 const float* scores, float* weights, int m, int n) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= m) return;
    const float* in = scores + (size_t)row * n;
    float* out = weights + (size_t)row * n;

    // Taking out the largest keeps expf from overflowing.
    float largest = in[0];
    for (int j = 0; j < n; j++) largest = fmaxf(largest, in[j]);

    float sum = 1e-6f;
    for (int j = 0; j < n; j++) {
        out[j] = expf(in[j] - largest);
        sum += out[j];
    }
    for (int j = 0; j < n; j++) out[j] /= sum;
}

// Whether the rewritten kernel is right for these arguments.
static inline __host__ __device__ bool softmax_applies(const float* scores, float* weights, int m, int n) {
    // An index may pass its end by a tile, and must still fit an int.
    if (n < 1 || m > 0x7ff00000 || n > 0x7ff00000) return false;
    const size_t scores_start = (size_t)scores, scores_end = (size_t)(scores + (long long)m * n);
    const size_t weights_start = (size_t)weights, weights_end = (size_t)(weights + (long long)m * n);
    return scores_end <= weights_start || weights_end <= scores_start;
}

// Runs the original code under an old launch, or where a test fails. Says whether it did.
static inline __device__ bool softmax_falls_back(const float* scores, float* weights, int m, int n) {
    if (blockDim.x != 32 || blockDim.y != 4 || blockDim.z != 1) {
        if (blockDim.y != 1 || blockDim.z != 1 || gridDim.y != 1 || gridDim.z != 1 ||
            (long long)blockDim.x * gridDim.x < m) {
            __trap();
        }
        softmax_as_written(gridDim, blockDim, blockIdx, threadIdx, scores, weights, m, n);
        return true;
    }
    if (softmax_applies(scores, weights, m, n)) return false;
    // These threads stand in for those of the old launch.
    const dim3 grid((m + 127) / 128), block(128);
    for (unsigned block_id = blockIdx.x; block_id < grid.x; block_id += gridDim.x) {
        softmax_as_written(grid, block, dim3(block_id, 0, 0), dim3(threadIdx.y * 32 + threadIdx.x, 0, 0),
                           scores, weights, m, n);
    }
    return true;
}

namespace softmax_helpers {
static inline __device__ float warp_max(float value) {
    #pragma unroll
    for (int offset = 1; offset < 32; offset *= 2) {
        value = fmaxf(value, __shfl_xor_sync(0xffffffff, value, offset));
    }
    return value;
}

static inline __device__ float warp_sum(float value) {
    #pragma unroll
    for (int offset = 1; offset < 32; offset *= 2) value += __shfl_xor_sync(0xffffffff, value, offset);
    return value;
}
}  // namespace

// Rewritten by Mapo, with this recipe:
//   mapo recipe 1
//   cudaize y=row:4
//   reduce j x=32
// Floating-point sums are added up in another order, which changes their rounding.
// Where -0 and +0 tie for a maximum or a minimum, either will do.
// Tested, with the original code to fall back on: buffers that are written overlap no others.
// The launch was: --grid ceil(m/128) --block 128
// mapo: --grid ceil(m/4) --block 32,4 --arg m=8192 --arg n=1024
__global__ void __launch_bounds__(256)
softmax(const float* scores, float* weights, int m, int n) {
    if (softmax_falls_back(scores, weights, m, n)) return;

    using softmax_helpers::warp_max;
    using softmax_helpers::warp_sum;
    constexpr int BLOCK_Y = 4;
    constexpr int BLOCK_X = 32;

    // Any other launch would give wrong numbers.
    if ((long long)gridDim.x * BLOCK_Y < m) __trap();

    const int row = blockIdx.x * BLOCK_Y + threadIdx.y;
    if (row >= m) return;
    const float* in = scores + (size_t)row * n;
    float* out = weights + (size_t)row * n;

    // Taking out the largest keeps expf from overflowing.
    float largest = scores[(size_t)row * n];
    for (int j = threadIdx.x; j < n; j += BLOCK_X) largest = fmaxf(largest, in[j]);
    largest = warp_max(largest);

    float sum = 1e-6f;
    if (threadIdx.x != 0) sum = 0.0f;
    for (int j = threadIdx.x; j < n; j += BLOCK_X) {
        out[j] = expf(in[j] - largest);
        sum += out[j];
    }
    sum = warp_sum(sum);
    __syncwarp();
    for (int j = threadIdx.x; j < n; j += BLOCK_X) out[j] /= sum;
}
