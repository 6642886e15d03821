// Transposes a rows x cols matrix, with the host function that launches it.
#include <cuda_runtime.h>

// The original code.
static inline __device__ void transpose_as_written(dim3 gridDim, dim3 blockDim, dim3 blockIdx,
                                                   dim3 threadIdx, const float* in, float* out, int rows,
                                                   int cols) {
    int col = blockIdx.x * blockDim.x + threadIdx.x;
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    if (row < rows && col < cols) {
        out[col * rows + row] = in[row * cols + col];
    }
}

// Whether the rewritten kernel is right for these arguments.
static inline __host__ __device__ bool transpose_applies(const float* in, float* out, int rows, int cols) {
    // An index may pass its end by a tile, and must still fit an int.
    return in != out && rows <= 0x7ff00000 && cols <= 0x7ff00000;
}

// Whether this launch of the original does just the work that the rewritten kernel does.
static inline __host__ __device__ bool transpose_covers(dim3 gridDim, dim3 blockDim, int rows, int cols) {
    return blockDim.z == 1 && gridDim.z == 1 && (long long)blockDim.x * gridDim.x >= cols &&
           (long long)blockDim.y * gridDim.y >= rows;
}

// Runs the original code under an old launch, or where a test fails. Says whether it did.
static inline __device__ bool transpose_falls_back(const float* in, float* out, int rows, int cols) {
    if (blockDim.x != 32 || blockDim.y != 4 || blockDim.z != 1 || gridDim.z != 2) {
        if (!transpose_covers(gridDim, blockDim, rows, cols)) __trap();
        transpose_as_written(gridDim, blockDim, blockIdx, threadIdx, in, out, rows, cols);
        return true;
    }
    if (transpose_applies(in, out, rows, cols)) return false;
    // These threads stand in for those of the old launch.
    const dim3 grid((cols + 31) / 32, (rows + 7) / 8), block(32, 8);
    for (unsigned block_id = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
         block_id < grid.x * grid.y; block_id += gridDim.x * gridDim.y * gridDim.z) {
        for (unsigned thread_id = threadIdx.y * 32 + threadIdx.x; thread_id < 256; thread_id += 128) {
            transpose_as_written(grid, block, dim3(block_id % grid.x, block_id / grid.x, 0),
                                 dim3(thread_id % block.x, thread_id / block.x, 0), in, out, rows, cols);
        }
    }
    return true;
}

// Rewritten by Mapo, with this recipe:
//   mapo recipe 1
//   cudaize x=row:32 y=col:4
//   coarsen col 8
//   copy_to_shared in pad=1
// Tested, with the original code to fall back on: buffers that are written overlap no others.
// The launch was: --grid ceil(cols/32),ceil(rows/8) --block 32,8
// mapo: --kernel transpose --grid ceil(cols/32),ceil(rows/64),2 --block 32,4 --arg rows=4096
// mapo: --arg cols=4096
// mapo: --if 'rows < 16 or cols < 16' --kernel transpose_original --grid ceil(cols/32),ceil(rows/8) --block 32,8
__global__ void __launch_bounds__(256)
transpose(const float* in, float* out, int rows, int cols) {
    if (transpose_falls_back(in, out, rows, cols)) return;

    constexpr int BLOCK_X = 32;
    constexpr int BLOCK_Y = 4;
    constexpr int TILE_COL = 32;
    constexpr int THREADS = BLOCK_X * BLOCK_Y;
    constexpr int ITEMS_COL = TILE_COL / BLOCK_Y;

    // Any other launch would give wrong numbers.
    if ((long long)gridDim.y * 2 * BLOCK_X < rows || (long long)gridDim.x * TILE_COL < cols) __trap();

    __shared__ __align__(16) float in_tile[BLOCK_X][TILE_COL + 1];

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
        in_tile[tile_row][tile_col] = row0 + tile_row < rows && col0 + tile_col < cols
            ? in[(row0 + tile_row) * cols + col0 + tile_col] : 0.0f;
    }
    __syncthreads();
    #pragma unroll
    for (int col_item = 0; col_item < ITEMS_COL; ++col_item) {
        const int local_col = col_item * BLOCK_Y + threadIdx.y;
        const int col = col0 + local_col;
        if (row < rows && col < cols) out[col * rows + row] = in_tile[local_row][local_col];
    }
}

__global__ void transpose_original(const float* in, float* out, int rows, int cols) {
    transpose_as_written(gridDim, blockDim, blockIdx, threadIdx, in, out, rows, cols);
}

// Takes the original's launch, and runs the rewritten kernel wherever that is right and faster.
void transpose_launch(dim3 grid, dim3 block, size_t shared, cudaStream_t stream, const float* in,
                      float* out, int rows, int cols) {
    if (transpose_covers(grid, block, rows, cols) && transpose_applies(in, out, rows, cols) &&
        rows >= 16 && cols >= 16) {
        const dim3 new_grid((cols + 31) / 32, (rows + 63) / 64, 2);
        transpose<<<new_grid, dim3(32, 4), 0, stream>>>(in, out, rows, cols);
    } else {
        transpose_original<<<grid, block, shared, stream>>>(in, out, rows, cols);
    }
}

void launch_transpose(const float* in, float* out, int rows, int cols, cudaStream_t stream) {
    dim3 block(32, 8);
    dim3 grid((cols + block.x - 1) / block.x, (rows + block.y - 1) / block.y);
    transpose_launch(grid, block, 0, stream, in, out, rows, cols);
}
