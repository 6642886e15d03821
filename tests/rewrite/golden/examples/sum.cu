// Adds a whole array into *total with atomics, in a program that runs it.
#include <cstdio>
#include <vector>

// The original code.
static inline __device__ void sum_as_written(dim3 gridDim, dim3 blockDim, dim3 blockIdx, dim3 threadIdx,
                                             const float* values, float* total, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) atomicAdd(total, values[i]);
}

// Whether the rewritten kernel is right for these arguments.
static inline __host__ __device__ bool sum_applies(const float* values, float* total, int n) {
    // An index may pass its end by a tile, and must still fit an int.
    return values != total && n <= 0x7ff00000;
}

// Whether this launch of the original does just the work that the rewritten kernel does.
static inline __host__ __device__ bool sum_covers(dim3 gridDim, dim3 blockDim, int n) {
    return blockDim.y == 1 && blockDim.z == 1 && gridDim.y == 1 && gridDim.z == 1 &&
           (long long)blockDim.x * gridDim.x >= n;
}

// Runs the original code under an old launch, or where a test fails. Says whether it did.
static inline __device__ bool sum_falls_back(const float* values, float* total, int n) {
    if (blockDim.x != 256 || blockDim.y != 1 || blockDim.z != 1 || gridDim.z != 2) {
        if (!sum_covers(gridDim, blockDim, n)) __trap();
        sum_as_written(gridDim, blockDim, blockIdx, threadIdx, values, total, n);
        return true;
    }
    if (sum_applies(values, total, n)) return false;
    // These threads stand in for those of the old launch.
    const dim3 grid((n + 255) / 256), block(256);
    for (unsigned block_id = blockIdx.z * gridDim.x + blockIdx.x;
         block_id < grid.x; block_id += gridDim.x * gridDim.z) {
        sum_as_written(grid, block, dim3(block_id, 0, 0), threadIdx, values, total, n);
    }
    return true;
}

namespace sum_helpers {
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
//   cudaize x=i:256
//   coarsen i 8
//   vectorize i 4
//   privatize total
// Floating-point sums are added up in another order, which changes their rounding.
// Tested, with the original code to fall back on: buffers that are written overlap no others.
// The launch was: --grid ceil(n/256) --block 256
// mapo: --kernel sum --grid ceil(n/4096),1,2 --block 256 --arg n=2097152
// mapo: --if 'n < 1024' --kernel sum_original --grid ceil(n/256) --block 256
__global__ void __launch_bounds__(256)
sum(const float* values, float* total, int n) {
    if (sum_falls_back(values, total, n)) return;

    using sum_helpers::block_sum;
    constexpr int BLOCK_X = 256;
    constexpr int TILE_I = 2048;
    constexpr int ITEMS_I = TILE_I / BLOCK_X;

    // Any other launch would give wrong numbers.
    if ((long long)gridDim.x * 2 * TILE_I < n) __trap();

    __shared__ float total_part_shared[BLOCK_X / 32];

    const int thread = threadIdx.x;
    const int i0 = (blockIdx.z * gridDim.x + blockIdx.x) * TILE_I;

    float total_part = 0.0f;
    const bool is_aligned = (size_t)values % 16 == 0;
    if (is_aligned && i0 + TILE_I <= n) {
        #pragma unroll
        for (int i_item = 0; i_item < ITEMS_I; i_item += 4) {
            const int first_i = i_item * BLOCK_X + threadIdx.x * 4;
            __align__(16) float values_vector[4];
            *reinterpret_cast<float4*>(values_vector) =
                *reinterpret_cast<const float4*>(&values[i0 + first_i]);
            #pragma unroll
            for (int v = 0; v < 4; ++v) total_part += values_vector[v];
        }
    } else {
        #pragma unroll
        for (int i_item = 0; i_item < ITEMS_I; ++i_item) {
            const int i = i0 + i_item / 4 * (BLOCK_X * 4) + threadIdx.x * 4 + i_item % 4;
            if (i < n) total_part += values[i];
        }
    }
    total_part = block_sum(total_part, total_part_shared);
    if (thread == 0 && total_part != 0.0f) atomicAdd(total, total_part);
}

__global__ void sum_original(const float* values, float* total, int n) {
    sum_as_written(gridDim, blockDim, blockIdx, threadIdx, values, total, n);
}

// Takes the original's launch, and runs the rewritten kernel wherever that is right and faster.
void sum_launch(dim3 grid, dim3 block, size_t shared, cudaStream_t stream, const float* values,
                float* total, int n) {
    if (sum_covers(grid, block, n) && sum_applies(values, total, n) && n >= 1024) {
        const dim3 new_grid((n + 4095) / 4096, 1, 2);
        sum<<<new_grid, 256, 0, stream>>>(values, total, n);
    } else {
        sum_original<<<grid, block, shared, stream>>>(values, total, n);
    }
}

int main() {
    const int n = 1 << 21;
    std::vector<float> halves(n, 0.5f);
    float *values, *total;
    cudaMalloc(&values, n * sizeof(float));
    cudaMalloc(&total, sizeof(float));
    cudaMemcpy(values, halves.data(), n * sizeof(float), cudaMemcpyHostToDevice);
    cudaMemset(total, 0, sizeof(float));

    sum_launch((n + 255) / 256, 256, 0, 0, values, total, n);

    float result = 0.0f;
    cudaMemcpy(&result, total, sizeof(float), cudaMemcpyDeviceToHost);
    printf("%.1f\n", result);
    cudaFree(values);
    cudaFree(total);
    return 0;
}
