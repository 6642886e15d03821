#define AT(i, j) ((i) * n + (j))

// The original code.
static inline __device__ void relax_as_written(dim3 gridDim, dim3 blockDim, dim3 blockIdx, dim3 threadIdx,
                                               const float* u, float* next, int m, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    int j = blockIdx.y * blockDim.y + threadIdx.y;
    if (i > 0 && i < m - 1 && j < n) {
        float left = u[AT(i, max(j - 1, 0))];
        float right = j + 1 < n ? u[AT(i, j + 1)] : 0.0f;
        next[AT(i, j)] = 0.25f * (left + right + u[AT(i - 1, j)] + u[AT(i + 1, j)]);
    }
}

// Whether the rewritten kernel is right for these arguments.
static inline __host__ __device__ bool relax_applies(const float* u, float* next, int m, int n) {
    // An index may pass its end by a tile, and must still fit an int.
    if (n < 1 || n > 0x7ff00000 || m > 0x7ff00000) return false;
    const size_t u_start = (size_t)u, u_end = (size_t)(u + (long long)m * n);
    const size_t next_start = (size_t)next, next_end = (size_t)(next + ((long long)m * n - n));
    return u_end <= next_start || next_end <= u_start;
}

// Runs the original code under an old launch, or where a test fails. Says whether it did.
static inline __device__ bool relax_falls_back(const float* u, float* next, int m, int n) {
    if (blockDim.x != 32 || blockDim.y != 2 || blockDim.z != 1 || gridDim.z != 2) {
        if (blockDim.z != 1 || gridDim.z != 1 || (long long)blockDim.x * gridDim.x < m - 1 ||
            (long long)blockDim.y * gridDim.y < n) {
            __trap();
        }
        relax_as_written(gridDim, blockDim, blockIdx, threadIdx, u, next, m, n);
        return true;
    }
    if (relax_applies(u, next, m, n)) return false;
    // These threads stand in for those of the old launch.
    const dim3 grid((m + 15) / 16, (n + 15) / 16), block(16, 16);
    for (unsigned block_id = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
         block_id < grid.x * grid.y; block_id += gridDim.x * gridDim.y * gridDim.z) {
        for (unsigned thread_id = threadIdx.y * 32 + threadIdx.x; thread_id < 256; thread_id += 64) {
            relax_as_written(grid, block, dim3(block_id % grid.x, block_id / grid.x, 0),
                             dim3(thread_id % block.x, thread_id / block.x, 0), u, next, m, n);
        }
    }
    return true;
}

// Rewritten by Mapo, with this recipe:
//   mapo recipe 1
//   cudaize x=j:32 y=i:2
//   coarsen i 4 run=4
//   peel_edges
//   restrict
// Tested, with the original code to fall back on: buffers that are written overlap no others.
// The launch was: --grid ceil(m/16),ceil(n/16) --block 16,16
// mapo: --grid max(ceil((m-1)/8),1),ceil(n/64),2 --block 32,2 --arg m=2048 --arg n=2048
__global__ void __launch_bounds__(256)
relax(const float* u, float* next, int m, int n) {
    if (relax_falls_back(u, next, m, n)) return;

    constexpr int BLOCK_X = 32;
    constexpr int BLOCK_Y = 2;
    constexpr int TILE_I = 8;
    constexpr int ITEMS_I = TILE_I / BLOCK_Y;

    // Any other launch would give wrong numbers.
    if ((long long)gridDim.y * 2 * BLOCK_X < n || (long long)gridDim.x * TILE_I < m - 1) __trap();
    if (m <= 2) return;

    [&](const float* __restrict__ u, float* __restrict__ next) {
        const int j0 = (blockIdx.z * gridDim.y + blockIdx.y) * BLOCK_X;
        const int j = j0 + threadIdx.x;
        const int i0 = blockIdx.x * TILE_I;

        if (i0 > 0 && i0 + TILE_I < m && j0 > 0 && j0 + BLOCK_X < n) {
            #pragma unroll
            for (int i_item = 0; i_item < ITEMS_I; ++i_item) {
                const int i = i0 + threadIdx.y * 4 + i_item;
                float left = __ldg(&u[i * n + (j - 1)]);
                float right = __ldg(&u[AT(i, j + 1)]);
                next[AT(i, j)] = 0.25f * (left + right + __ldg(&u[AT(i - 1, j)]) + __ldg(&u[AT(i + 1, j)]));
            }
        } else {
            for (int i_item = 0; i_item < ITEMS_I; ++i_item) {
                const int i = i0 + threadIdx.y * 4 + i_item;
                if (j < n && i >= 1 && i < m - 1) {
                    float left = __ldg(&u[AT(i, max(j - 1, 0))]);
                    float right = j + 1 < n ? __ldg(&u[AT(i, j + 1)]) : 0.0f;
                    next[AT(i, j)] = 0.25f * (left + right + __ldg(&u[AT(i - 1, j)]) + __ldg(&u[AT(i + 1, j)]));
                }
            }
        }
    }(u, next);
}
