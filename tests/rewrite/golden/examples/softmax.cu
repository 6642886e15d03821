// The softmax of each row, one thread a row, with the maximum taken out so that nothing overflows.
#include <math.h>

// The original code.
static inline __device__ void softmax_as_written(dim3 gridDim, dim3 blockDim, dim3 blockIdx, dim3 threadIdx,
                                                 const float* logits, float* probs, int rows, int cols) {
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

// Whether the rewritten kernel is right for these arguments.
static inline __host__ __device__ bool softmax_applies(const float* logits, float* probs, int rows,
                                                       int cols) {
    // An index may pass its end by a tile, and must still fit an int.
    if (cols < 0 || rows > 0x7ff00000 || cols > 0x7ff00000) return false;
    const size_t logits_start = (size_t)logits, logits_end = (size_t)(logits + (long long)cols * rows);
    const size_t probs_start = (size_t)probs, probs_end = (size_t)(probs + (long long)cols * rows);
    return logits_end <= probs_start || probs_end <= logits_start;
}

// Whether this launch of the original does just the work that the rewritten kernel does.
static inline __host__ __device__ bool softmax_covers(dim3 gridDim, dim3 blockDim, int rows) {
    return blockDim.y == 1 && blockDim.z == 1 && gridDim.y == 1 && gridDim.z == 1 &&
           (long long)blockDim.x * gridDim.x >= rows;
}

// Runs the original code under an old launch, or where a test fails. Says whether it did.
static inline __device__ bool softmax_falls_back(const float* logits, float* probs, int rows, int cols) {
    if (blockDim.x != 32 || blockDim.y != 4 || blockDim.z != 1) {
        if (!softmax_covers(gridDim, blockDim, rows)) __trap();
        softmax_as_written(gridDim, blockDim, blockIdx, threadIdx, logits, probs, rows, cols);
        return true;
    }
    if (softmax_applies(logits, probs, rows, cols)) return false;
    // These threads stand in for those of the old launch.
    const dim3 grid((rows + 127) / 128), block(128);
    for (unsigned block_id = blockIdx.x; block_id < grid.x; block_id += gridDim.x) {
        softmax_as_written(grid, block, dim3(block_id, 0, 0), dim3(threadIdx.y * 32 + threadIdx.x, 0, 0),
                           logits, probs, rows, cols);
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
//   keep_rows j length=1024 width=4
// Floating-point sums are added up in another order, which changes their rounding.
// Where -0 and +0 tie for a maximum or a minimum, either will do.
// Tested, with the original code to fall back on: buffers that are written overlap no others.
// The launch was: --grid ceil(rows/128) --block 128
// mapo: --kernel softmax --grid ceil(rows/4) --block 32,4 --arg rows=8192 --arg cols=1024
// mapo: --if 'cols < 32' --kernel softmax_original --grid ceil(rows/128) --block 128
__global__ void __launch_bounds__(256)
softmax(const float* logits, float* probs, int rows, int cols) {
    if (softmax_falls_back(logits, probs, rows, cols)) return;

    using softmax_helpers::warp_max;
    using softmax_helpers::warp_sum;
    constexpr int BLOCK_Y = 4;
    constexpr int BLOCK_X = 32;
    constexpr int VECTORS = 8;

    // Any other launch would give wrong numbers.
    if ((long long)gridDim.x * BLOCK_Y < rows) __trap();

    const int row = blockIdx.x * BLOCK_Y + threadIdx.y;
    if (row >= rows) return;
    const float* in = logits + (size_t)row * cols;
    float* out = probs + (size_t)row * cols;

    const bool is_aligned = ((size_t)logits | (size_t)probs) % 16 == 0 && cols % 4 == 0;
    float largest = -INFINITY;
    const int j_end = is_aligned && cols > 0 ? min(cols, VECTORS * BLOCK_X * 4) : 0;
    __align__(16) float logits_row[VECTORS][4];
    #pragma unroll
    for (int kept = 0; kept < VECTORS; ++kept) {
        const int j0 = (kept * BLOCK_X + threadIdx.x) * 4;
        if (j0 < j_end) {
            *reinterpret_cast<float4*>(logits_row[kept]) = *reinterpret_cast<const float4*>(&in[j0]);
        }
    }
    #pragma unroll
    for (int kept = 0; kept < VECTORS; ++kept) {
        const int j0 = (kept * BLOCK_X + threadIdx.x) * 4;
        if (j0 < j_end) {
            #pragma unroll
            for (int v = 0; v < 4; ++v) largest = fmaxf(largest, logits_row[kept][v]);
        }
    }
    for (int j = j_end + (int)threadIdx.x; j < cols; j += BLOCK_X) largest = fmaxf(largest, in[j]);
    largest = warp_max(largest);

    float total = 0.0f;
    #pragma unroll
    for (int kept = 0; kept < VECTORS; ++kept) {
        const int j0 = (kept * BLOCK_X + threadIdx.x) * 4;
        if (j0 < j_end) {
            #pragma unroll
            for (int v = 0; v < 4; ++v) total += expf(logits_row[kept][v] - largest);
        }
    }
    for (int j = j_end + (int)threadIdx.x; j < cols; j += BLOCK_X) total += expf(in[j] - largest);
    total = warp_sum(total);

    #pragma unroll
    for (int kept = 0; kept < VECTORS; ++kept) {
        const int j0 = (kept * BLOCK_X + threadIdx.x) * 4;
        if (j0 < j_end) {
            __align__(16) float probs_vector[4];
            #pragma unroll
            for (int v = 0; v < 4; ++v) probs_vector[v] = expf(logits_row[kept][v] - largest) / total;
            *reinterpret_cast<float4*>(&out[j0]) = *reinterpret_cast<const float4*>(probs_vector);
        }
    }
    for (int j = j_end + (int)threadIdx.x; j < cols; j += BLOCK_X) out[j] = expf(in[j] - largest) / total;
}

__global__ void softmax_original(const float* logits, float* probs, int rows, int cols) {
    softmax_as_written(gridDim, blockDim, blockIdx, threadIdx, logits, probs, rows, cols);
}

#ifndef __CUDACC_RTC__
// Takes the original's launch, and runs the rewritten kernel wherever that is right and faster.
void softmax_launch(dim3 grid, dim3 block, size_t shared, cudaStream_t stream, const float* logits,
                    float* probs, int rows, int cols) {
    if (softmax_covers(grid, block, rows) && softmax_applies(logits, probs, rows, cols) && rows > 0 &&
        cols >= 32) {
        const dim3 new_grid((rows + 3) / 4);
        softmax<<<new_grid, dim3(32, 4), 0, stream>>>(logits, probs, rows, cols);
    } else {
        softmax_original<<<grid, block, shared, stream>>>(logits, probs, rows, cols);
    }
}
#endif
