// Adds the dot product of two vectors into *result; each thread sums one stretch of them.
constexpr int PER_THREAD = 64;

// The original code.
static inline __device__ void dot_as_written(dim3 gridDim, dim3 blockDim, dim3 blockIdx, dim3 threadIdx,
                                             const float* a, const float* b, float* result, int n) {
    int first = (blockIdx.x * blockDim.x + threadIdx.x) * PER_THREAD;
    float partial = 0.0f;
    for (int i = 0; i < PER_THREAD; i++) {
        if (first + i < n) partial += a[first + i] * b[first + i];
    }
    atomicAdd(result, partial);
}

// Whether the rewritten kernel is right for these arguments.
static inline __host__ __device__ bool dot_applies(const float* a, const float* b, float* result, int n) {
    // An index may pass its end by a tile, and must still fit an int.
    return a != result && b != result && (long long)((n + 16383) / 16384) * 256 <= 0x7ff00000 &&
           PER_THREAD >= 1;
}

// Whether this launch of the original does just the work that the rewritten kernel does.
static inline __host__ __device__ bool dot_covers(dim3 gridDim, dim3 blockDim, int n) {
    return blockDim.y == 1 && blockDim.z == 1 && gridDim.y == 1 && gridDim.z == 1 &&
           (long long)blockDim.x * gridDim.x == 256 * ((n + 16383) / 16384);
}

// Runs the original code under an old launch, or where a test fails. Says whether it did.
static inline __device__ bool dot_falls_back(const float* a, const float* b, float* result, int n) {
    if (blockDim.x != 32 || blockDim.y != 4 || blockDim.z != 1) {
        if (!dot_covers(gridDim, blockDim, n)) __trap();
        dot_as_written(gridDim, blockDim, blockIdx, threadIdx, a, b, result, n);
        return true;
    }
    if (dot_applies(a, b, result, n)) return false;
    // These threads stand in for those of the old launch.
    const dim3 grid((n + 16383) / 16384), block(256);
    for (unsigned block_id = blockIdx.x; block_id < grid.x; block_id += gridDim.x) {
        for (unsigned thread_id = threadIdx.y * 32 + threadIdx.x; thread_id < 256; thread_id += 128) {
            dot_as_written(grid, block, dim3(block_id, 0, 0), dim3(thread_id, 0, 0), a, b, result, n);
        }
    }
    return true;
}

namespace dot_helpers {
static inline __device__ float warp_sum(float value) {
    #pragma unroll
    for (int offset = 1; offset < 32; offset *= 2) value += __shfl_xor_sync(0xffffffff, value, offset);
    return value;
}
}  // namespace

// Rewritten by Mapo, with this recipe:
//   mapo recipe 1
//   cudaize y=thread_x:4
//   coarsen thread_x 16
//   reduce i x=32
//   privatize result
// Floating-point sums are added up in another order, which changes their rounding.
// Tested, with the original code to fall back on: buffers that are written overlap no others.
// The launch was: --grid ceil(n/(256*64)) --block 256
// mapo: --kernel dot --grid max(ceil(256*((n+16383)//16384)/64),1) --block 32,4 --arg n=16777216
// mapo: --if 'n < 16384' --kernel dot_original --grid ceil(n/(256*64)) --block 256
__global__ void __launch_bounds__(256)
dot(const float* a, const float* b, float* result, int n) {
    if (dot_falls_back(a, b, result, n)) return;

    using dot_helpers::warp_sum;
    constexpr int BLOCK_Y = 4;
    constexpr int TILE_THREAD_X = 64;
    constexpr int BLOCK_X = 32;
    constexpr int THREADS = BLOCK_Y * BLOCK_X;
    constexpr int ITEMS_THREAD_X = TILE_THREAD_X / BLOCK_Y;
    const int thread_x_count = 256 * ((n + 16383) / 16384);

    // Any other launch would give wrong numbers.
    if ((long long)gridDim.x * TILE_THREAD_X < thread_x_count) __trap();
    if (thread_x_count <= 0) return;

    __shared__ float result_part_shared[THREADS / 32];

    const int thread = threadIdx.y * BLOCK_X + threadIdx.x;
    const unsigned thread_x0 = blockIdx.x * TILE_THREAD_X;

    float result_part = 0.0f;
    for (int thread_x_item = 0; thread_x_item < ITEMS_THREAD_X; ++thread_x_item) {
        const unsigned thread_x = thread_x0 + thread_x_item * BLOCK_Y + threadIdx.y;
        if (thread_x < thread_x_count) {
            int first = thread_x * PER_THREAD;
            float partial = 0.0f;
            for (int i = threadIdx.x; i < PER_THREAD; i += BLOCK_X) {
                if (first + i < n) partial += a[first + i] * b[first + i];
            }
            partial = warp_sum(partial);
            if (threadIdx.x == 0) result_part += partial;
        }
    }
    result_part = warp_sum(result_part);
    if (thread % 32 == 0) result_part_shared[thread / 32] = result_part;
    __syncthreads();
    if (thread == 0) {
        result_part = result_part_shared[0];
        #pragma unroll
        for (int part = 1; part < THREADS / 32; ++part) result_part += result_part_shared[part];
        if (result_part != 0.0f) atomicAdd(result, result_part);
    }
}

__global__ void dot_original(const float* a, const float* b, float* result, int n) {
    dot_as_written(gridDim, blockDim, blockIdx, threadIdx, a, b, result, n);
}

#ifndef __CUDACC_RTC__
// Takes the original's launch, and runs the rewritten kernel wherever that is right and faster.
void dot_launch(dim3 grid, dim3 block, size_t shared, cudaStream_t stream, const float* a, const float* b,
                float* result, int n) {
    if (dot_covers(grid, block, n) && dot_applies(a, b, result, n) && 256 * ((n + 16383) / 16384) > 0 &&
        n >= 16384) {
        const dim3 new_grid(((long long)((n + 16383) / 16384) * 256 + 63) / 64);
        dot<<<new_grid, dim3(32, 4), 0, stream>>>(a, b, result, n);
    } else {
        dot_original<<<grid, block, shared, stream>>>(a, b, result, n);
    }
}
#endif
