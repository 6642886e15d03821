// Rewritten by Mapo, with this recipe:
//   mapo recipe 1
//   copy_to_registers sums
//   cudaize x=col:32
//   reduce row y=8
// It assumes that:
//   - The old launch covered the whole range of col, with one thread for each.
//   - Buffers that are written do not overlap other buffers.
//   - No loop ends within one step of the largest value of its index's type.
//   - Floating-point sums are added up in another order, which changes their rounding.
// The launch was: --grid ceil(n/256) --block 256
// mapo: --grid ceil(n/32) --block 32,8 --arg m=4096 --arg n=4096
__global__ void __launch_bounds__(256)
column_sums(const double* a, double* sums, unsigned m, unsigned n) {
    constexpr int BLOCK_X = 32;
    constexpr int BLOCK_Y = 8;

    // Any other launch would give wrong numbers.
    if (blockDim.x != BLOCK_X || blockDim.y != BLOCK_Y || blockDim.z != 1 ||
        (long long)gridDim.x * BLOCK_X < n) {
        __trap();
    }

    __shared__ double sums_value_shared[BLOCK_Y][BLOCK_X];

    const unsigned col0 = blockIdx.x * BLOCK_X;
    const int local_col = threadIdx.x;
    const unsigned col = col0 + local_col;

    double sums_value = 0;
    if (col < n) {
        for (unsigned row = threadIdx.y; row < m; row += BLOCK_Y) sums_value += a[row * n + col];
        sums_value_shared[threadIdx.y][local_col] = sums_value;
    }
    __syncthreads();
    if (col < n) {
        if (threadIdx.y == 0) {
            sums_value = sums_value_shared[0][local_col];
            #pragma unroll
            for (int part = 1; part < BLOCK_Y; ++part) sums_value += sums_value_shared[part][local_col];
            sums[col] = sums_value;
        }
    }
}
