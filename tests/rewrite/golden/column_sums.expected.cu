// The original code.
static inline __device__ void column_sums_as_written(dim3 gridDim, dim3 blockDim, dim3 blockIdx,
                                                     dim3 threadIdx, const double* a, double* sums,
                                                     unsigned m, unsigned n) {
    unsigned col = blockIdx.x * blockDim.x + threadIdx.x;
    if (col >= n) return;
    sums[col] = 0;
    for (unsigned row = 0; row < m; ++row) sums[col] += a[row * n + col];
}

// Whether the rewritten kernel is right for these arguments.
static inline __host__ __device__ bool column_sums_applies(const double* a, double* sums, unsigned m,
                                                           unsigned n) {
    // An index may pass its end by a tile, and must still fit an int.
    if (n > 0x7ff00000 || m > 0x7ff00000) return false;
    const size_t a_start = (size_t)a, a_end = (size_t)(a + (long long)m * n);
    const size_t sums_start = (size_t)sums, sums_end = (size_t)(sums + n);
    return a_end <= sums_start || sums_end <= a_start;
}

// Runs the original code under an old launch, or where a test fails. Says whether it did.
static inline __device__ bool column_sums_falls_back(const double* a, double* sums, unsigned m, unsigned n) {
    if (blockDim.x != 32 || blockDim.y != 8 || blockDim.z != 1) {
        if (blockDim.y != 1 || blockDim.z != 1 || gridDim.y != 1 || gridDim.z != 1 ||
            (long long)blockDim.x * gridDim.x < n) {
            __trap();
        }
        column_sums_as_written(gridDim, blockDim, blockIdx, threadIdx, a, sums, m, n);
        return true;
    }
    if (column_sums_applies(a, sums, m, n)) return false;
    // These threads stand in for those of the old launch.
    const dim3 grid((n + 255) / 256), block(256);
    for (unsigned block_id = blockIdx.x; block_id < grid.x; block_id += gridDim.x) {
        column_sums_as_written(grid, block, dim3(block_id, 0, 0),
                               dim3(threadIdx.y * 32 + threadIdx.x, 0, 0), a, sums, m, n);
    }
    return true;
}

// Rewritten by Mapo, with this recipe:
//   mapo recipe 1
//   copy_to_registers sums
//   cudaize x=col:32
//   reduce row y=8
// Floating-point sums are added up in another order, which changes their rounding.
// Tested, with the original code to fall back on: buffers that are written overlap no others.
// The launch was: --grid ceil(n/256) --block 256
// mapo: --grid ceil(n/32) --block 32,8 --arg m=4096 --arg n=4096
__global__ void __launch_bounds__(256)
column_sums(const double* a, double* sums, unsigned m, unsigned n) {
    if (column_sums_falls_back(a, sums, m, n)) return;

    constexpr int BLOCK_X = 32;
    constexpr int BLOCK_Y = 8;

    // Any other launch would give wrong numbers.
    if ((long long)gridDim.x * BLOCK_X < n) __trap();

    __shared__ double sums_value_shared[BLOCK_Y][BLOCK_X];

    const int local_col = threadIdx.x;
    const unsigned col = blockIdx.x * BLOCK_X + local_col;

    double sums_value = 0;
    if (col < n) {
        for (unsigned row = threadIdx.y; row < m; row += BLOCK_Y) sums_value += a[row * n + col];
        sums_value_shared[threadIdx.y][local_col] = sums_value;
    }
    __syncthreads();
    if (col < n && threadIdx.y == 0) {
        sums_value = sums_value_shared[0][local_col];
        #pragma unroll
        for (int part = 1; part < BLOCK_Y; ++part) sums_value += sums_value_shared[part][local_col];
        sums[col] = sums_value;
    }
}
