// The original code.
static inline __device__ void add_up_as_written(dim3 gridDim, dim3 blockDim, dim3 blockIdx, dim3 threadIdx,
                                                const int* values, int* total, int* lowest, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        atomicAdd(total, values[i]);
        if (values[i] % 2) atomicMin(lowest, values[i]);
    }
}

// Whether the rewritten kernel is right for these arguments.
static inline __host__ __device__ bool add_up_applies(const int* values, int* total, int* lowest, int n) {
    // An index may pass its end by a tile, and must still fit an int.
    if (n > 0x7ff00000) return false;
    const size_t values_start = (size_t)values, values_end = (size_t)(values + n);
    const size_t total_start = (size_t)total, total_end = (size_t)(total + 1);
    const size_t lowest_start = (size_t)lowest, lowest_end = (size_t)(lowest + 1);
    return (values_end <= total_start || total_end <= values_start) &&
           (values_end <= lowest_start || lowest_end <= values_start) &&
           (total_end <= lowest_start || lowest_end <= total_start);
}

// Runs the original code under an old launch, or where a test fails. Says whether it did.
static inline __device__ bool add_up_falls_back(const int* values, int* total, int* lowest, int n) {
    if (blockDim.x != 32 || blockDim.y != 1 || blockDim.z != 1 || gridDim.z != 2) {
        if (blockDim.y != 1 || blockDim.z != 1 || gridDim.y != 1 || gridDim.z != 1 ||
            (long long)blockDim.x * gridDim.x < n) {
            __trap();
        }
        add_up_as_written(gridDim, blockDim, blockIdx, threadIdx, values, total, lowest, n);
        return true;
    }
    if (add_up_applies(values, total, lowest, n)) return false;
    // These threads stand in for those of the old launch.
    const dim3 grid((n + 255) / 256), block(256);
    for (unsigned block_id = blockIdx.z * gridDim.x + blockIdx.x;
         block_id < grid.x; block_id += gridDim.x * gridDim.z) {
        for (unsigned thread_id = threadIdx.x; thread_id < 256; thread_id += 32) {
            add_up_as_written(grid, block, dim3(block_id, 0, 0), dim3(thread_id, 0, 0), values, total,
                              lowest, n);
        }
    }
    return true;
}

namespace add_up_helpers {
static inline __device__ int warp_sum(int value) {
    #pragma unroll
    for (int offset = 1; offset < 32; offset *= 2) value += __shfl_xor_sync(0xffffffff, value, offset);
    return value;
}

static inline __device__ int warp_min(int value) {
    #pragma unroll
    for (int offset = 1; offset < 32; offset *= 2) {
        const int other = __shfl_xor_sync(0xffffffff, value, offset);
        value = other < value ? other : value;
    }
    return value;
}

template <int WARPS>
static inline __device__ int block_sum(int value, int (&parts)[WARPS]) {
    value = warp_sum(value);
    if (threadIdx.x % 32 == 0) parts[threadIdx.x / 32] = value;
    __syncthreads();
    value = parts[0];
    #pragma unroll
    for (int warp = 1; warp < WARPS; ++warp) value += parts[warp];
    return value;
}

template <int WARPS>
static inline __device__ int block_min(int value, int (&parts)[WARPS]) {
    value = warp_min(value);
    if (threadIdx.x % 32 == 0) parts[threadIdx.x / 32] = value;
    __syncthreads();
    value = parts[0];
    #pragma unroll
    for (int warp = 1; warp < WARPS; ++warp) value = parts[warp] < value ? parts[warp] : value;
    return value;
}
}  // namespace

// Rewritten by Mapo, with this recipe:
//   mapo recipe 1
//   cudaize x=i:32
//   coarsen i 4
//   vectorize i 4
//   privatize total
//   privatize lowest
// Tested, with the original code to fall back on: buffers that are written overlap no others.
// The launch was: --grid ceil(n/256) --block 256
// mapo: --grid ceil(n/256),1,2 --block 32 --arg n=4194304 --arg values=[n]:randint(-50,50)
__global__ void __launch_bounds__(256)
add_up(const int* values, int* total, int* lowest, int n) {
    if (add_up_falls_back(values, total, lowest, n)) return;

    using add_up_helpers::block_min;
    using add_up_helpers::block_sum;
    constexpr int BLOCK_X = 32;
    constexpr int TILE_I = 128;
    constexpr int ITEMS_I = TILE_I / BLOCK_X;

    // Any other launch would give wrong numbers.
    if ((long long)gridDim.x * 2 * TILE_I < n) __trap();

    __shared__ int total_part_shared[BLOCK_X / 32];
    __shared__ int lowest_part_shared[BLOCK_X / 32];

    const int thread = threadIdx.x;
    const int i0 = (blockIdx.z * gridDim.x + blockIdx.x) * TILE_I;

    int lowest_part = 0x7fffffff;
    int total_part = 0;
    const bool is_aligned = (size_t)values % 16 == 0;
    if (is_aligned && i0 + ((int)threadIdx.x + 1) * 4 <= n) {
        const int first_i = threadIdx.x * 4;
        __align__(16) int values_vector[4];
        *reinterpret_cast<int4*>(values_vector) = *reinterpret_cast<const int4*>(&values[i0 + first_i]);
        #pragma unroll
        for (int v = 0; v < 4; ++v) {
            total_part += values_vector[v];
            if (values_vector[v] % 2) {
                lowest_part = values_vector[v] < lowest_part ? values_vector[v] : lowest_part;
            }
        }
    } else {
        #pragma unroll
        for (int i_item = 0; i_item < ITEMS_I; ++i_item) {
            const int i = i0 + threadIdx.x * 4 + i_item;
            if (i < n) {
                total_part += values[i];
                if (values[i] % 2) lowest_part = values[i] < lowest_part ? values[i] : lowest_part;
            }
        }
    }
    total_part = block_sum(total_part, total_part_shared);
    if (thread == 0 && total_part != 0) atomicAdd(total, total_part);
    lowest_part = block_min(lowest_part, lowest_part_shared);
    if (thread == 0 && lowest_part != 0x7fffffff) atomicMin(lowest, lowest_part);
}
