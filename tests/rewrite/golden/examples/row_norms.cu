// The length of each row of a matrix whose rows lie `pitch` floats apart, in a grid-stride loop.
__device__ float squared_length(const float* v, size_t n) {
    float sum = 0.0f;
    for (size_t i = 0; i < n; ++i) sum += v[i] * v[i];
    return sum;
}

// The original code.
static inline __device__ void row_norms_as_written(dim3 gridDim, dim3 blockDim, dim3 blockIdx,
                                                   dim3 threadIdx, const float* matrix, float* norms,
                                                   size_t rows, size_t cols, size_t pitch) {
    size_t stride = (size_t)gridDim.x * blockDim.x;
    for (size_t row = blockIdx.x * blockDim.x + threadIdx.x; row < rows; row += stride) {
        norms[row] = sqrtf(squared_length(matrix + row * pitch, cols));
    }
}

// Whether the rewritten kernel is right for these arguments.
static inline __host__ __device__ bool row_norms_applies(const float* matrix, float* norms, size_t rows,
                                                         size_t cols, size_t pitch) {
    const size_t matrix_start = (size_t)matrix, matrix_end = (size_t)(matrix + (cols + pitch * rows - pitch));
    const size_t norms_start = (size_t)norms, norms_end = (size_t)(norms + rows);
    return matrix_end <= norms_start || norms_end <= matrix_start;
}

// Whether this launch of the original does just the work that the rewritten kernel does.
static inline __host__ __device__ bool row_norms_covers(dim3 gridDim, dim3 blockDim) {
    return blockDim.y == 1 && blockDim.z == 1 && gridDim.y == 1 && gridDim.z == 1;
}

// Runs the original code under an old launch, or where a test fails. Says whether it did.
static inline __device__ bool row_norms_falls_back(const float* matrix, float* norms, size_t rows,
                                                   size_t cols, size_t pitch) {
    if (blockDim.x != 16 || blockDim.y != 4 || blockDim.z != 1) {
        if (!row_norms_covers(gridDim, blockDim)) __trap();
        row_norms_as_written(gridDim, blockDim, blockIdx, threadIdx, matrix, norms, rows, cols, pitch);
        return true;
    }
    if (row_norms_applies(matrix, norms, rows, cols, pitch)) return false;
    // These threads stand in for those of the old launch.
    const dim3 grid(64), block(256);
    for (unsigned block_id = blockIdx.x; block_id < grid.x; block_id += gridDim.x) {
        for (unsigned thread_id = threadIdx.y * 16 + threadIdx.x; thread_id < 256; thread_id += 64) {
            row_norms_as_written(grid, block, dim3(block_id, 0, 0), dim3(thread_id, 0, 0), matrix, norms,
                                 rows, cols, pitch);
        }
    }
    return true;
}

namespace row_norms_helpers {
template <int LANES>
static inline __device__ float group_sum(float value, unsigned group) {
    #pragma unroll
    for (int offset = 1; offset < LANES; offset *= 2) value += __shfl_xor_sync(group, value, offset);
    return value;
}
}  // namespace

// Rewritten by Mapo, with this recipe:
//   mapo recipe 1
//   cudaize y=row:4
//   reduce i x=16
//   vectorize i 4
// Floating-point sums are added up in another order, which changes their rounding.
// Tested, with the original code to fall back on: buffers that are written overlap no others.
// The launch was: --grid 64 --block 256
// mapo: --kernel row_norms --grid max(ceil(rows/4),1) --block 16,4 --arg rows=32768 --arg cols=500
// mapo: --arg pitch=512
// mapo: --if 'cols < 31' --kernel row_norms_original --grid 64 --block 256
__global__ void __launch_bounds__(256)
row_norms(const float* matrix, float* norms, size_t rows, size_t cols, size_t pitch) {
    if (row_norms_falls_back(matrix, norms, rows, cols, pitch)) return;

    using row_norms_helpers::group_sum;
    constexpr int BLOCK_Y = 4;
    constexpr int BLOCK_X = 16;

    // Any other launch would give wrong numbers.
    if ((long long)gridDim.x * BLOCK_Y < rows) __trap();
    if (rows <= 0) return;

    const int thread = threadIdx.y * BLOCK_X + threadIdx.x;
    const size_t row = (size_t)blockIdx.x * BLOCK_Y + threadIdx.y;
    const unsigned group = ((1u << BLOCK_X) - 1) << ((thread - threadIdx.x) % 32);
    if (row >= rows) return;

    const bool is_aligned = (size_t)matrix % 16 == 0 && pitch % 4 == 0;
    float sum = 0.0f;
    const size_t i_end = is_aligned ? cols - cols % 4 : 0;
    for (size_t i0 = threadIdx.x * 4; i0 < i_end; i0 += 4 * BLOCK_X) {
        __align__(16) float matrix_vector[4];
        *reinterpret_cast<float4*>(matrix_vector) =
            *reinterpret_cast<const float4*>(&matrix[row * pitch + i0]);
        #pragma unroll
        for (int v = 0; v < 4; ++v) sum += matrix_vector[v] * matrix_vector[v];
    }
    for (size_t i = i_end + (size_t)threadIdx.x; i < cols; i += BLOCK_X) {
        sum += matrix[row * pitch + i] * matrix[row * pitch + i];
    }
    sum = group_sum<BLOCK_X>(sum, group);
    if (threadIdx.x == 0) norms[row] = sqrtf(sum);
}

__global__ void row_norms_original(const float* matrix, float* norms, size_t rows, size_t cols,
                                   size_t pitch) {
    row_norms_as_written(gridDim, blockDim, blockIdx, threadIdx, matrix, norms, rows, cols, pitch);
}

#ifndef __CUDACC_RTC__
// Takes the original's launch, and runs the rewritten kernel wherever that is right and faster.
void row_norms_launch(dim3 grid, dim3 block, size_t shared, cudaStream_t stream, const float* matrix,
                      float* norms, size_t rows, size_t cols, size_t pitch) {
    if (row_norms_covers(grid, block) && row_norms_applies(matrix, norms, rows, cols, pitch) && rows > 0 &&
        cols >= 31) {
        const dim3 new_grid((rows + 3) / 4);
        row_norms<<<new_grid, dim3(16, 4), 0, stream>>>(matrix, norms, rows, cols, pitch);
    } else {
        row_norms_original<<<grid, block, shared, stream>>>(matrix, norms, rows, cols, pitch);
    }
}
#endif
