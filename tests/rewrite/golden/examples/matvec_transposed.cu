// y = A^T x for a row-major matrix, one thread a column.
// The original code.
static inline __device__ void matvec_transposed_as_written(
    dim3 gridDim, dim3 blockDim, dim3 blockIdx, dim3 threadIdx, const float* a, const float* x, float* y,
    int rows, int cols) {
    const int col = blockIdx.x * blockDim.x + threadIdx.x;
    if (col >= cols) return;

    float sum = 0.0f;
    for (int row = 0; row < rows; ++row)
        sum += a[(size_t)row * cols + col] * x[row];
    y[col] = sum;
}

// Whether the rewritten kernel is right for these arguments.
static inline __host__ __device__ bool matvec_transposed_applies(const float* a, const float* x, float* y,
                                                                 int rows, int cols) {
    // An index may pass its end by a tile, and must still fit an int.
    return a != y && x != y && cols <= 0x7ff00000 && rows <= 0x7ff00000;
}

// Whether this launch of the original does just the work that the rewritten kernel does.
static inline __host__ __device__ bool matvec_transposed_covers(dim3 gridDim, dim3 blockDim, int cols) {
    return blockDim.y == 1 && blockDim.z == 1 && gridDim.y == 1 && gridDim.z == 1 &&
           (long long)blockDim.x * gridDim.x >= cols;
}

// Runs the original code under an old launch, or where a test fails. Says whether it did.
static inline __device__ bool matvec_transposed_falls_back(const float* a, const float* x, float* y,
                                                           int rows, int cols) {
    if (blockDim.x != 32 || blockDim.y != 32 || blockDim.z != 1) {
        if (!matvec_transposed_covers(gridDim, blockDim, cols)) __trap();
        matvec_transposed_as_written(gridDim, blockDim, blockIdx, threadIdx, a, x, y, rows, cols);
        return true;
    }
    if (matvec_transposed_applies(a, x, y, rows, cols)) return false;
    // These threads stand in for those of the old launch.
    const dim3 grid((cols + 127) / 128), block(128);
    for (unsigned block_id = blockIdx.x; block_id < grid.x; block_id += gridDim.x) {
        for (unsigned thread_id = threadIdx.y * 32 + threadIdx.x; thread_id < 128; thread_id += 1024) {
            matvec_transposed_as_written(grid, block, dim3(block_id, 0, 0), dim3(thread_id, 0, 0), a, x, y,
                                         rows, cols);
        }
    }
    return true;
}

// Rewritten by Mapo, with this recipe:
//   mapo recipe 1
//   cudaize x=col:32
//   reduce row y=32
// Floating-point sums are added up in another order, which changes their rounding.
// Tested, with the original code to fall back on: buffers that are written overlap no others.
// The launch was: --grid ceil(cols/128) --block 128
// mapo: --kernel matvec_transposed --grid ceil(cols/32) --block 32,32 --arg rows=4096
// mapo: --arg cols=4096
// mapo: --if 'rows < 16' --kernel matvec_transposed_original --grid ceil(cols/128) --block 128
__global__ void __launch_bounds__(1024)
matvec_transposed(const float* a, const float* x, float* y, int rows, int cols) {
    if (matvec_transposed_falls_back(a, x, y, rows, cols)) return;

    constexpr int BLOCK_X = 32;
    constexpr int BLOCK_Y = 32;

    // Any other launch would give wrong numbers.
    if ((long long)gridDim.x * BLOCK_X < cols) __trap();

    __shared__ float sum_shared[BLOCK_Y][BLOCK_X];

    const int local_col = threadIdx.x;
    const int col = blockIdx.x * BLOCK_X + local_col;

    float sum = 0.0f;
    if (col < cols) {
        for (int row = threadIdx.y; row < rows; row += BLOCK_Y) sum += a[(size_t)row * cols + col] * x[row];
        sum_shared[threadIdx.y][local_col] = sum;
    }
    __syncthreads();
    if (col < cols && threadIdx.y == 0) {
        sum = sum_shared[0][local_col];
        #pragma unroll
        for (int part = 1; part < BLOCK_Y; ++part) sum += sum_shared[part][local_col];
        y[col] = sum;
    }
}

__global__ void matvec_transposed_original(const float* a, const float* x, float* y, int rows, int cols) {
    matvec_transposed_as_written(gridDim, blockDim, blockIdx, threadIdx, a, x, y, rows, cols);
}

#ifndef __CUDACC_RTC__
// Takes the original's launch, and runs the rewritten kernel wherever that is right and faster.
void matvec_transposed_launch(dim3 grid, dim3 block, size_t shared, cudaStream_t stream, const float* a,
                              const float* x, float* y, int rows, int cols) {
    if (matvec_transposed_covers(grid, block, cols) && matvec_transposed_applies(a, x, y, rows, cols) &&
        cols > 0 && rows >= 16) {
        const dim3 new_grid((cols + 31) / 32);
        matvec_transposed<<<new_grid, dim3(32, 32), 0, stream>>>(a, x, y, rows, cols);
    } else {
        matvec_transposed_original<<<grid, block, shared, stream>>>(a, x, y, rows, cols);
    }
}
#endif
