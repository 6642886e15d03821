// Rewritten by Mapo, with this recipe:
//   mapo recipe 1
//   cudaize x=i:32
//   coarsen i 4
//   vectorize i 4
//   privatize total
//   privatize lowest
// It assumes that:
//   - The old launch covered the whole range of i, with one thread for each.
//   - No loop ends within one step of the largest value of its index's type.
//   - Buffers that are written do not overlap other buffers.
// The launch was: --grid ceil(n/256) --block 256
// mapo: --grid ceil(n/128) --block 32 --arg n=4194304 --arg values=[n]:randint(-50,50)
__global__ void __launch_bounds__(32)
add_up(const int* values, int* total, int* lowest, int n) {
    constexpr int BLOCK_X = 32;
    constexpr int TILE_I = 128;
    constexpr int ITEMS_I = TILE_I / BLOCK_X;

    // Any other launch would give wrong numbers.
    if (blockDim.x != BLOCK_X || blockDim.y != 1 || blockDim.z != 1 || (long long)gridDim.x * TILE_I < n) {
        __trap();
    }

    __shared__ int total_part_shared[BLOCK_X / 32];
    __shared__ int lowest_part_shared[BLOCK_X / 32];

    const int thread = threadIdx.x;
    const int i0 = blockIdx.x * TILE_I;

    int lowest_part = 0x7fffffff;
    int total_part = 0;
    if (reinterpret_cast<size_t>(values) % 16 == 0 && i0 + TILE_I <= n) {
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
    #pragma unroll
    for (int distance = 1; distance < 32; distance *= 2) {
        total_part += __shfl_xor_sync(0xffffffff, total_part, distance);
    }
    if (thread % 32 == 0) total_part_shared[thread / 32] = total_part;
    __syncthreads();
    if (thread == 0) {
        total_part = total_part_shared[0];
        #pragma unroll
        for (int part = 1; part < BLOCK_X / 32; ++part) total_part += total_part_shared[part];
        if (total_part != 0) atomicAdd(total, total_part);
    }
    #pragma unroll
    for (int distance = 1; distance < 32; distance *= 2) {
        const int other_lowest_part = __shfl_xor_sync(0xffffffff, lowest_part, distance);
        lowest_part = other_lowest_part < lowest_part ? other_lowest_part : lowest_part;
    }
    if (thread % 32 == 0) lowest_part_shared[thread / 32] = lowest_part;
    __syncthreads();
    if (thread == 0) {
        lowest_part = lowest_part_shared[0];
        #pragma unroll
        for (int part = 1; part < BLOCK_X / 32; ++part) {
            lowest_part = lowest_part_shared[part] < lowest_part ? lowest_part_shared[part] : lowest_part;
        }
        if (lowest_part != 0x7fffffff) atomicMin(lowest, lowest_part);
    }
}
