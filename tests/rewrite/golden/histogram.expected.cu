// The original code.
static inline __device__ void histogram_as_written(const int* ages, unsigned* counts, int n) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        atomicAdd(&counts[ages[i]], 1u);
    }
}

// Whether the rewritten kernel is right for these arguments.
static inline __host__ __device__ bool histogram_applies(const int* ages, unsigned* counts, int n) {
    // An index may pass its end by a tile, and must still fit an int.
    if (n > 0x7ff00000) return false;
    const size_t ages_start = (size_t)ages, ages_end = (size_t)(ages + n);
    const size_t counts_start = (size_t)counts, counts_end = (size_t)(counts + 1);
    return ages_end <= counts_start || counts_end <= ages_start;
}

// Rewritten by Mapo, with this recipe:
//   mapo recipe 1
//   cudaize x=i:64
//   coarsen i 2
//   privatize counts size=64 copies=4
// Tested, with the original code to fall back on: buffers that are written overlap no others.
// The launch was: --grid 256 --block 256
// mapo: --grid max(ceil(n/128),1) --block 64 --arg n=4194304 --arg ages=[n]:randint(0,100)
// mapo: --arg counts=[100]
__global__ void __launch_bounds__(256)
histogram(const int* ages, unsigned* counts, int n) {
    constexpr int BLOCK_X = 64;
    constexpr int TILE_I = 128;
    constexpr int COUNTS_SIZE = 64;
    constexpr int COUNTS_COPIES = 4;
    constexpr int ITEMS_I = TILE_I / BLOCK_X;

    if (blockDim.x != BLOCK_X || blockDim.y != 1 || blockDim.z != 1 || (long long)gridDim.x * TILE_I < n ||
        !histogram_applies(ages, counts, n)) {
        if (blockDim.y != 1 || blockDim.z != 1 || gridDim.y != 1 || gridDim.z != 1) __trap();
        histogram_as_written(ages, counts, n);
        return;
    }
    if (n <= 0) return;

    __shared__ unsigned counts_copy[COUNTS_SIZE * COUNTS_COPIES];

    const int thread = threadIdx.x;
    const int i0 = blockIdx.x * TILE_I;

    for (int slot = thread; slot < COUNTS_SIZE * COUNTS_COPIES; slot += BLOCK_X) counts_copy[slot] = 0;
    __syncthreads();
    #pragma unroll
    for (int i_item = 0; i_item < ITEMS_I; ++i_item) {
        const int i = i0 + i_item * BLOCK_X + threadIdx.x;
        if (i < n) {
            if ((unsigned)ages[i] < COUNTS_SIZE) {
                atomicAdd(&counts_copy[ages[i] * COUNTS_COPIES + thread % COUNTS_COPIES], 1u);
            } else {
                atomicAdd(&counts[ages[i]], 1u);
            }
        }
    }
    __syncthreads();
    for (int slot = thread; slot < COUNTS_SIZE; slot += BLOCK_X) {
        unsigned counts_part = counts_copy[slot * COUNTS_COPIES + slot % COUNTS_COPIES];
        for (int part = 1; part < COUNTS_COPIES; ++part) {
            counts_part += counts_copy[slot * COUNTS_COPIES + (slot + part) % COUNTS_COPIES];
        }
        if (counts_part != 0) atomicAdd(&counts[slot], counts_part);
    }
}
