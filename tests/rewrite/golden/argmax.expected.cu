// The original code.
static inline __device__ void argmax_as_written(dim3 gridDim, dim3 blockDim, dim3 blockIdx, dim3 threadIdx,
                                                const float* scores, int* labels, int m, int n) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= m) return;
    float best = -1e30f;
    int label = -1;
    for (int col = 0; col < n; ++col) {
        float score = scores[row * n + col];
        if (score > best) {
            best = score;
            label = col;
        }
    }
    labels[row] = label;
}

// Runs the original code under an old launch, or where a test fails. Says whether it did.
static inline __device__ bool argmax_falls_back(const float* scores, int* labels, int m, int n) {
    if (blockDim.x != 32 || blockDim.y != 4 || blockDim.z != 1) {
        if (blockDim.y != 1 || blockDim.z != 1 || gridDim.y != 1 || gridDim.z != 1 ||
            (long long)blockDim.x * gridDim.x < m) {
            __trap();
        }
        argmax_as_written(gridDim, blockDim, blockIdx, threadIdx, scores, labels, m, n);
        return true;
    }
    // An index may pass its end by a tile, and must still fit an int.
    if ((size_t)scores != (size_t)labels && m <= 0x7ff00000 && n <= 0x7ff00000) return false;
    // These threads stand in for those of the old launch.
    const dim3 grid((m + 63) / 64), block(64);
    for (unsigned block_id = blockIdx.x; block_id < grid.x; block_id += gridDim.x) {
        for (unsigned thread_id = threadIdx.y * 32 + threadIdx.x; thread_id < 64; thread_id += 128) {
            argmax_as_written(grid, block, dim3(block_id, 0, 0), dim3(thread_id, 0, 0), scores, labels, m, n);
        }
    }
    return true;
}

// Rewritten by Mapo, with this recipe:
//   mapo recipe 1
//   cudaize y=row:4
//   reduce col x=32
// Tested, with the original code to fall back on: buffers that are written overlap no others.
// The launch was: --grid ceil(m/64) --block 64
// mapo: --grid ceil(m/4) --block 32,4 --arg m=2048 --arg n=4096
__global__ void __launch_bounds__(256)
argmax(const float* scores, int* labels, int m, int n) {
    if (argmax_falls_back(scores, labels, m, n)) return;

    constexpr int BLOCK_Y = 4;
    constexpr int BLOCK_X = 32;

    // Any other launch would give wrong numbers.
    if ((long long)gridDim.x * BLOCK_Y < m) __trap();

    const int row = blockIdx.x * BLOCK_Y + threadIdx.y;
    if (row >= m) return;

    float best = -1e30f;
    int label = -1;
    for (int col = threadIdx.x; col < n; col += BLOCK_X) {
        float score = scores[row * n + col];
        if (score > best) {
            best = score;
            label = col;
        }
    }
    #pragma unroll
    for (int distance = 1; distance < BLOCK_X; distance *= 2) {
        const float other_best = __shfl_xor_sync(0xffffffff, best, distance);
        const int other_label = __shfl_xor_sync(0xffffffff, label, distance);
        if (other_best > best || (other_best == best && other_label < label)) {
            best = other_best;
            label = other_label;
        }
    }
    if (threadIdx.x == 0) labels[row] = label;
}
