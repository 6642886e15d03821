// The original code.
template <typename T>
static inline __device__ void transpose_as_written(dim3 gridDim, dim3 blockDim, dim3 blockIdx,
                                                   dim3 threadIdx, const T* in, T* out, int m, int n) {
    int col = blockIdx.x * blockDim.x + threadIdx.x;
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    if (row < m && col < n) out[col * m + row] = in[row * n + col];
}

template <typename T> struct transpose_instance { static constexpr bool is_rewritten = false; };
template <> struct transpose_instance<float> { static constexpr bool is_rewritten = true; };

// Runs the original code under an old launch, or where a test fails. Says whether it did.
template <typename T>
static inline __device__ bool transpose_falls_back(const T* in, T* out, int m, int n) {
    if (blockDim.x != 32 || blockDim.y != 8 || blockDim.z != 1 || gridDim.z != 2) {
        if (blockDim.z != 1 || gridDim.z != 1 || (long long)blockDim.x * gridDim.x < n ||
            (long long)blockDim.y * gridDim.y < m) {
            __trap();
        }
        transpose_as_written<T>(gridDim, blockDim, blockIdx, threadIdx, in, out, m, n);
        return true;
    }
    if constexpr (transpose_instance<T>::is_rewritten) {
        // An index may pass its end by a tile, and must still fit an int.
        if (in != out && m <= 0x7ff00000 && n <= 0x7ff00000) return false;
    }
    // These threads stand in for those of the old launch.
    const dim3 grid((n + 31) / 32, (m + 7) / 8), block(32, 8);
    for (unsigned block_id = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
         block_id < grid.x * grid.y; block_id += gridDim.x * gridDim.y * gridDim.z) {
        transpose_as_written<T>(grid, block, dim3(block_id % grid.x, block_id / grid.x, 0), threadIdx, in,
                                out, m, n);
    }
    return true;
}

// Rewritten by Mapo, with this recipe:
//   mapo recipe 1
//   cudaize x=row:32 y=col:8
//   coarsen col 4
//   copy_to_shared in pad=1
// Tested, with the original code to fall back on: buffers that are written overlap no others; the instance is
//   transpose<float>.
// The launch was: --grid ceil(n/32),ceil(m/8) --block 32,8
// mapo: --kernel transpose<float> --grid ceil(n/32),ceil(m/64),2 --block 32,8 --arg m=2048
// mapo: --arg n=2048
template <typename T>
__global__ void __launch_bounds__(256)
transpose(const T* in, T* out, int m, int n) {
    if (transpose_falls_back<T>(in, out, m, n)) return;

    if constexpr (transpose_instance<T>::is_rewritten) {
        constexpr int BLOCK_X = 32;
        constexpr int BLOCK_Y = 8;
        constexpr int TILE_COL = 32;
        constexpr int THREADS = BLOCK_X * BLOCK_Y;
        constexpr int ITEMS_COL = TILE_COL / BLOCK_Y;

        // Any other launch would give wrong numbers.
        if ((long long)gridDim.y * 2 * BLOCK_X < m || (long long)gridDim.x * TILE_COL < n) __trap();

        __shared__ __align__(16) T in_tile[BLOCK_X][TILE_COL + 1];

        const int thread = threadIdx.y * BLOCK_X + threadIdx.x;
        const int row0 = (blockIdx.z * gridDim.y + blockIdx.y) * BLOCK_X;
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
}
