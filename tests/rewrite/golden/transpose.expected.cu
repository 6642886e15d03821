// Rewritten by Mapo, with this recipe:
//   mapo recipe 1
//   cudaize x=row:32 y=col:8
//   coarsen col 4
//   copy_to_shared in pad=1
// It assumes that:
//   - The old launch covered the whole range of row and col, with one thread for each.
//   - No loop ends within one step of the largest value of its index's type.
//   - Buffers that are written do not overlap other buffers.
// The launch was: --grid ceil(n/32),ceil(m/8) --block 32,8
// mapo: --kernel transpose<float> --grid ceil(n/32),ceil(m/32) --block 32,8 --arg m=2048
// mapo: --arg n=2048
template <typename T>
__global__ void __launch_bounds__(256)
transpose(const T* in, T* out, int m, int n) {
    constexpr int BLOCK_X = 32;
    constexpr int BLOCK_Y = 8;
    constexpr int TILE_COL = 32;
    constexpr int THREADS = BLOCK_X * BLOCK_Y;
    constexpr int ITEMS_COL = TILE_COL / BLOCK_Y;

    // Any other launch would give wrong numbers.
    if (blockDim.x != BLOCK_X || blockDim.y != BLOCK_Y || blockDim.z != 1 ||
        (long long)gridDim.y * BLOCK_X < m || (long long)gridDim.x * TILE_COL < n) {
        __trap();
    }

    __shared__ __align__(16) T in_tile[BLOCK_X][TILE_COL + 1];

    const int thread = threadIdx.y * BLOCK_X + threadIdx.x;
    const int row0 = blockIdx.y * BLOCK_X;
    const int local_row = threadIdx.x;
    const int row = row0 + local_row;
    const int col0 = blockIdx.x * TILE_COL;

    #pragma unroll
    for (int turn = 0; turn < BLOCK_X * TILE_COL / THREADS; ++turn) {
        const int slot = turn * THREADS + thread;
        const int tile_row = slot / TILE_COL;
        const int tile_col = slot % TILE_COL;
        in_tile[tile_row][tile_col] = row0 + tile_row < m && col0 + tile_col < n
            ? in[(row0 + tile_row) * n + col0 + tile_col] : 0;
    }
    __syncthreads();
    #pragma unroll
    for (int col_item = 0; col_item < ITEMS_COL; ++col_item) {
        const int local_col = col_item * BLOCK_Y + threadIdx.y;
        const int col = col0 + local_col;
        if (row < m && col < n) out[col * m + row] = in_tile[local_row][local_col];
    }
}
