// y = A x for a row-major matrix, one thread a row.
// The original code.
static inline __device__ void matvec_as_written(const float* a, const float* x, float* y, int rows, int cols) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row < rows) {
        float sum = 0.0f;
        for (int col = 0; col < cols; col++) {
            sum += a[row * cols + col] * x[col];
        }
        y[row] = sum;
    }
}

// Whether the rewritten kernel is right for these arguments.
static inline __host__ __device__ bool matvec_applies(const float* a, const float* x, float* y, int rows,
                                                      int cols) {
    // An index may pass its end by a tile, and must still fit an int.
    return a != y && x != y && rows <= 0x7ff00000 && cols <= 0x7ff00000;
}

// Whether this launch of the original does just the work that the rewritten kernel does.
static inline __host__ __device__ bool matvec_covers(dim3 gridDim, dim3 blockDim, int rows) {
    return blockDim.y == 1 && blockDim.z == 1 && gridDim.y == 1 && gridDim.z == 1 &&
           (long long)blockDim.x * gridDim.x >= rows;
}

namespace matvec_helpers {
static inline __device__ float warp_sum(float value) {
    #pragma unroll
    for (int offset = 1; offset < 32; offset *= 2) value += __shfl_xor_sync(0xffffffff, value, offset);
    return value;
}

template <int WARPS>
static inline __device__ float block_sum(float value, float (&parts)[WARPS]) {
    value = warp_sum(value);
    if (threadIdx.x % 32 == 0) parts[threadIdx.x / 32] = value;
    __syncthreads();
    value = parts[0];
    #pragma unroll
    for (int warp = 1; warp < WARPS; ++warp) value += parts[warp];
    return value;
}
}  // namespace

// Rewritten by Mapo, with this recipe:
//   mapo recipe 1
//   cudaize y=row:1
//   reduce col x=256
//   vectorize col 4
// Floating-point sums are added up in another order, which changes their rounding.
// Tested, with the original code to fall back on: buffers that are written overlap no others.
// The launch was: --grid ceil(rows/256) --block 256
// mapo: --kernel matvec --grid rows --block 256 --arg rows=4096 --arg cols=4096
// mapo: --if 'cols < 32' --kernel matvec_original --grid ceil(rows/256) --block 256
__global__ void __launch_bounds__(256)
matvec(const float* a, const float* x, float* y, int rows, int cols) {
    using matvec_helpers::block_sum;
    constexpr int BLOCK_X = 256;

    if (blockDim.x != BLOCK_X || blockDim.y != 1 || blockDim.z != 1 || (long long)gridDim.x < rows ||
        !matvec_applies(a, x, y, rows, cols)) {
        if (!matvec_covers(gridDim, blockDim, rows)) __trap();
        matvec_as_written(a, x, y, rows, cols);
        return;
    }

    __shared__ float sum_shared[BLOCK_X / 32];

    const int row = blockIdx.x;
    if (row >= rows) return;

    const bool is_aligned = ((size_t)a | (size_t)x) % 16 == 0 && cols % 4 == 0;
    float sum = 0.0f;
    const int col_end = is_aligned ? cols : 0;
    for (int col0 = threadIdx.x * 4; col0 < col_end; col0 += 4 * BLOCK_X) {
        __align__(16) float a_vector[4];
        *reinterpret_cast<float4*>(a_vector) = *reinterpret_cast<const float4*>(&a[row * cols + col0]);
        __align__(16) float x_vector[4];
        *reinterpret_cast<float4*>(x_vector) = *reinterpret_cast<const float4*>(&x[col0]);
        #pragma unroll
        for (int v = 0; v < 4; ++v) sum += a_vector[v] * x_vector[v];
    }
    for (int col = col_end + (int)threadIdx.x; col < cols; col += BLOCK_X) {
        sum += a[row * cols + col] * x[col];
    }
    sum = block_sum(sum, sum_shared);
    if (threadIdx.x == 0) y[row] = sum;
}

__global__ void matvec_original(const float* a, const float* x, float* y, int rows, int cols) {
    matvec_as_written(a, x, y, rows, cols);
}

#ifndef __CUDACC_RTC__
// Takes the original's launch, and runs the rewritten kernel wherever that is right and faster.
void matvec_launch(dim3 grid, dim3 block, size_t shared, cudaStream_t stream, const float* a,
                   const float* x, float* y, int rows, int cols) {
    if (matvec_covers(grid, block, rows) && matvec_applies(a, x, y, rows, cols) && rows > 0 && cols >= 32) {
        const dim3 new_grid(rows);
        matvec<<<new_grid, 256, 0, stream>>>(a, x, y, rows, cols);
    } else {
        matvec_original<<<grid, block, shared, stream>>>(a, x, y, rows, cols);
    }
}
#endif
