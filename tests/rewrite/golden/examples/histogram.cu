// Counts how often each grey level occurs in an image.
// The original code.
static inline __device__ void histogram_as_written(const unsigned char* pixels, unsigned int* counts, int n) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        atomicAdd(&counts[pixels[i]], 1u);
    }
}

// Whether the rewritten kernel is right for these arguments.
static inline __host__ __device__ bool histogram_applies(const unsigned char* pixels, unsigned int* counts,
                                                         int n) {
    // An index may pass its end by a tile, and must still fit an int.
    if (n > 0x7ff00000) return false;
    const size_t pixels_start = (size_t)pixels, pixels_end = (size_t)(pixels + n);
    const size_t counts_start = (size_t)counts, counts_end = (size_t)(counts + 1);
    return pixels_end <= counts_start || counts_end <= pixels_start;
}

// Whether this launch of the original does just the work that the rewritten kernel does.
static inline __host__ __device__ bool histogram_covers(dim3 gridDim, dim3 blockDim) {
    return blockDim.y == 1 && blockDim.z == 1 && gridDim.y == 1 && gridDim.z == 1;
}

// Rewritten by Mapo, with this recipe:
//   mapo recipe 1
//   cudaize x=i:1024
//   coarsen i 128
//   vectorize i 16
//   privatize counts size=256 copies=32
// Tested, with the original code to fall back on: buffers that are written overlap no others.
// The launch was: --grid 1024 --block 256
// mapo: --kernel histogram --grid max(ceil(n/131072),1) --block 1024 --arg n=16777216
// mapo: --arg pixels=[n]:randint(0,256) --arg counts=[256]:zeros
// mapo: --if 'n < 32768' --kernel histogram_original --grid 1024 --block 256
__global__ void __launch_bounds__(1024)
histogram(const unsigned char* pixels, unsigned int* counts, int n) {
    constexpr int BLOCK_X = 1024;
    constexpr int TILE_I = 131072;
    constexpr int COUNTS_SIZE = 256;
    constexpr int COUNTS_COPIES = 32;
    constexpr int ITEMS_I = TILE_I / BLOCK_X;

    if (blockDim.x != BLOCK_X || blockDim.y != 1 || blockDim.z != 1 || (long long)gridDim.x * TILE_I < n ||
        !histogram_applies(pixels, counts, n)) {
        if (!histogram_covers(gridDim, blockDim)) __trap();
        histogram_as_written(pixels, counts, n);
        return;
    }
    if (n <= 0) return;

    __shared__ unsigned int counts_copy[COUNTS_SIZE * COUNTS_COPIES];

    const int thread = threadIdx.x;
    const int i0 = blockIdx.x * TILE_I;

    for (int slot = thread; slot < COUNTS_SIZE * COUNTS_COPIES; slot += BLOCK_X) counts_copy[slot] = 0;
    __syncthreads();
    const bool is_aligned = (size_t)pixels % 16 == 0;
    if (is_aligned && i0 + TILE_I <= n) {
        #pragma unroll
        for (int i_item = 0; i_item < ITEMS_I; i_item += 16) {
            const int first_i = i_item * BLOCK_X + threadIdx.x * 16;
            __align__(16) unsigned char pixels_vector[16];
            *reinterpret_cast<uint4*>(pixels_vector) = *reinterpret_cast<const uint4*>(&pixels[i0 + first_i]);
            #pragma unroll
            for (int v = 0; v < 16; ++v) {
                atomicAdd(&counts_copy[pixels_vector[v] * COUNTS_COPIES + thread % COUNTS_COPIES], 1u);
            }
        }
    } else {
        #pragma unroll 4
        for (int i_item = 0; i_item < ITEMS_I; ++i_item) {
            const int i = i0 + i_item / 16 * (BLOCK_X * 16) + threadIdx.x * 16 + i_item % 16;
            if (i < n) atomicAdd(&counts_copy[pixels[i] * COUNTS_COPIES + thread % COUNTS_COPIES], 1u);
        }
    }
    __syncthreads();
    for (int slot = thread; slot < COUNTS_SIZE; slot += BLOCK_X) {
        unsigned int counts_part = counts_copy[slot * COUNTS_COPIES + slot % COUNTS_COPIES];
        for (int part = 1; part < COUNTS_COPIES; ++part) {
            counts_part += counts_copy[slot * COUNTS_COPIES + (slot + part) % COUNTS_COPIES];
        }
        if (counts_part != 0) atomicAdd(&counts[slot], counts_part);
    }
}

__global__ void histogram_original(const unsigned char* pixels, unsigned int* counts, int n) {
    histogram_as_written(pixels, counts, n);
}

#ifndef __CUDACC_RTC__
// Takes the original's launch, and runs the rewritten kernel wherever that is right and faster.
void histogram_launch(dim3 grid, dim3 block, size_t shared, cudaStream_t stream,
                      const unsigned char* pixels, unsigned int* counts, int n) {
    if (histogram_covers(grid, block) && histogram_applies(pixels, counts, n) && n >= 32768) {
        const dim3 new_grid((n + 131071) / 131072);
        histogram<<<new_grid, 1024, 0, stream>>>(pixels, counts, n);
    } else {
        histogram_original<<<grid, block, shared, stream>>>(pixels, counts, n);
    }
}
#endif
