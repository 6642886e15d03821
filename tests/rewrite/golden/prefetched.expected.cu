// The original code.
static inline __device__ void tiled_as_written(const float* a, const float* b, float* c, int m, int n, int k) {
    __shared__ float left[16][16], right[16][16];
    int tx = threadIdx.x, ty = threadIdx.y;
    int row = blockIdx.y * 16 + ty, col = blockIdx.x * 16 + tx;
    float sum = 0.0f;
    for (int first = 0; first < k; first += 16) {
        left[ty][tx] = row < m && first + tx < k ? a[row * k + first + tx] : 0.0f;
        right[ty][tx] = col < n && first + ty < k ? b[(first + ty) * n + col] : 0.0f;
        __syncthreads();
        for (int p = 0; p < 16; ++p) sum += left[ty][p] * right[p][tx];
        __syncthreads();
    }
    if (row < m && col < n) c[row * n + col] = sum;
}

// Whether the rewritten kernel is right for these arguments.
static inline __host__ __device__ bool tiled_applies(const float* a, const float* b, float* c, int m,
                                                     int n, int k) {
    // An index may pass its end by a tile, and must still fit an int.
    if (k < 0 || n < 0 || m > 0x7ff00000 || n > 0x7ff00000 || k > 0x7ff00000) return false;
    const size_t a_start = (size_t)a, a_end = (size_t)(a + (long long)k * m);
    const size_t c_start = (size_t)c, c_end = (size_t)(c + (long long)m * n);
    const size_t b_start = (size_t)b, b_end = (size_t)(b + (long long)k * n);
    return (a_end <= c_start || c_end <= a_start) && (b_end <= c_start || c_end <= b_start);
}

// One block of the original, for a block of another size.
static inline __device__ void tiled_old_block(dim3 gridDim, dim3 blockIdx, const float* a, const float* b,
                                              float* c, int m, int n, int k) {
    const unsigned own_thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    __shared__ float left[16][16];
    __shared__ float right[16][16];
    float sum[4] = {};
    for (int first = 0; first < k; first += 16) {
        #pragma unroll 1
        for (int item = 0; item < 4; ++item) {
            const unsigned thread = item * 64 + own_thread;
            int tx = thread % 16;
            int ty = thread / 16;
            int row = blockIdx.y * 16 + ty;
            int col = blockIdx.x * 16 + tx;
            left[ty][tx] = row < m && first + tx < k ? a[row * k + first + tx] : 0.0f;
            right[ty][tx] = col < n && first + ty < k ? b[(first + ty) * n + col] : 0.0f;
        }
        __syncthreads();
        #pragma unroll 1
        for (int item = 0; item < 4; ++item) {
            const unsigned thread = item * 64 + own_thread;
            int tx = thread % 16;
            int ty = thread / 16;
            for (int p = 0; p < 16; ++p) sum[item] += left[ty][p] * right[p][tx];
        }
        __syncthreads();
    }
    #pragma unroll 1
    for (int item = 0; item < 4; ++item) {
        const unsigned thread = item * 64 + own_thread;
        int tx = thread % 16;
        int ty = thread / 16;
        int row = blockIdx.y * 16 + ty;
        int col = blockIdx.x * 16 + tx;
        if (row < m && col < n) c[row * n + col] = sum[item];
    }
}

// Runs the original code under an old launch, or where a test fails. Says whether it did.
static inline __device__ bool tiled_falls_back(const float* a, const float* b, float* c, int m, int n,
                                               int k) {
    if (blockDim.x != 8 || blockDim.y != 8 || blockDim.z != 1 || gridDim.z != 2) {
        if (blockDim.x != 16 || blockDim.y != 16 || blockDim.z != 1 || gridDim.z != 1 ||
            (long long)16 * gridDim.x < n || (long long)16 * gridDim.y < m) {
            __trap();
        }
        tiled_as_written(a, b, c, m, n, k);
        return true;
    }
    if (tiled_applies(a, b, c, m, n, k)) return false;
    const dim3 grid((n + 15) / 16, (m + 15) / 16);
    for (unsigned block_id = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
         block_id < grid.x * grid.y; block_id += gridDim.x * gridDim.y * gridDim.z) {
        tiled_old_block(grid, dim3(block_id % grid.x, block_id / grid.x, 0), a, b, c, m, n, k);
        __syncthreads();
    }
    return true;
}

namespace tiled_helpers {
// Starts to copy 16 bytes from global to shared memory.
static inline __device__ void copy_async(void* to, const void* source) {
#if __CUDA_ARCH__ >= 800
    const unsigned address = __cvta_generic_to_shared(to);
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
                 :: "r"(address), "l"(__cvta_generic_to_global(source)) : "memory");
#else
    *static_cast<uint4*>(to) = *static_cast<const uint4*>(source);
#endif
}

static inline __device__ void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}
}  // namespace

// Rewritten by Mapo, with this recipe:
//   mapo recipe 1
//   cudaize x=col:8 y=row:8
//   coarsen col 4 run=4
//   coarsen row 4 run=4
//   tile_by_index p=8
//   copy_to_shared a along=row pad=4 width=4
//   copy_to_shared b width=4
//   prefetch p via=async
// Tested: buffers that are written overlap no others.
// Where a test fails, the new launch runs slower code, or traps if none is right.
// The launch was: --grid ceil(n/16),ceil(m/16) --block 16,16
// mapo: --grid ceil(n/32),ceil(m/64),2 --block 8,8 --arg m=1024 --arg n=1024 --arg k=1024
__global__ void __launch_bounds__(256)
tiled(const float* a, const float* b, float* c, int m, int n, int k) {
    if (tiled_falls_back(a, b, c, m, n, k)) return;

    using tiled_helpers::copy_async;
    using tiled_helpers::wait_for_copies;
    constexpr int BLOCK_X = 8;
    constexpr int BLOCK_Y = 8;
    constexpr int TILE_COL = 32;
    constexpr int TILE_ROW = 32;
    constexpr int TILE_P = 8;
    constexpr int THREADS = BLOCK_X * BLOCK_Y;
    constexpr int ITEMS_ROW = TILE_ROW / BLOCK_Y;
    constexpr int ITEMS_COL = TILE_COL / BLOCK_X;

    // Any other launch would give wrong numbers.
    if ((long long)gridDim.x * TILE_COL < n || (long long)gridDim.y * 2 * TILE_ROW < m) __trap();

    __shared__ __align__(16) float a_tile[2][TILE_P][TILE_ROW + 4];
    __shared__ __align__(16) float b_tile[2][TILE_P][TILE_COL];

    const int thread = threadIdx.y * BLOCK_X + threadIdx.x;
    const int row0 = (blockIdx.z * gridDim.y + blockIdx.y) * TILE_ROW;
    const int col0 = blockIdx.x * TILE_COL;

    const bool is_aligned = ((size_t)a | (size_t)b) % 16 == 0 && k % 4 == 0 && n % 4 == 0;
    float sum[ITEMS_ROW][ITEMS_COL] = {};
    #pragma unroll 1
    for (int p0 = -TILE_P; p0 < k; p0 += TILE_P) {
        const int next_p0 = p0 + TILE_P;
        const int stage = next_p0 / TILE_P % 2;
        __align__(16) float a_next[TILE_ROW * TILE_P / (THREADS * 4)][4];
        const bool is_whole_tile = is_aligned && row0 + TILE_ROW <= m && next_p0 + TILE_P <= k &&
            col0 + TILE_COL <= n;
        if (next_p0 < k && is_whole_tile) {
            #pragma unroll
            for (int turn = 0; turn < TILE_ROW * TILE_P / (THREADS * 4); ++turn) {
                const int slot = (turn * THREADS + thread) * 4;
                const int tile_row = slot / TILE_P;
                const int tile_p = slot % TILE_P;
                *reinterpret_cast<float4*>(a_next[turn]) =
                    *reinterpret_cast<const float4*>(&a[(row0 + tile_row) * k + next_p0 + tile_p]);
            }
            #pragma unroll
            for (int turn = 0; turn < TILE_P * TILE_COL / (THREADS * 4); ++turn) {
                const int slot = (turn * THREADS + thread) * 4;
                const int tile_p = slot / TILE_COL;
                const int tile_col = slot % TILE_COL;
                copy_async(&b_tile[stage][tile_p][tile_col], &b[(next_p0 + tile_p) * n + col0 + tile_col]);
            }
        }
        if (p0 >= 0) {
            #pragma unroll
            for (int local_p = 0; local_p < TILE_P; ++local_p) {
                #pragma unroll
                for (int row_item = 0; row_item < ITEMS_ROW; ++row_item) {
                    const int local_row = threadIdx.y * 4 + row_item;
                    #pragma unroll
                    for (int col_item = 0; col_item < ITEMS_COL; ++col_item) {
                        const int local_col = threadIdx.x * 4 + col_item;
                        sum[row_item][col_item] += a_tile[1 - stage][local_p][local_row] *
                            b_tile[1 - stage][local_p][local_col];
                    }
                }
            }
        }
        if (next_p0 < k) {
            if (is_whole_tile) {
                #pragma unroll
                for (int turn = 0; turn < TILE_ROW * TILE_P / (THREADS * 4); ++turn) {
                    const int slot = (turn * THREADS + thread) * 4;
                    const int tile_row = slot / TILE_P;
                    const int tile_p = slot % TILE_P;
                    #pragma unroll
                    for (int v = 0; v < 4; ++v) a_tile[stage][tile_p + v][tile_row] = a_next[turn][v];
                }
            } else {
                #pragma unroll
                for (int turn = 0; turn < TILE_ROW * TILE_P / THREADS; ++turn) {
                    const int slot = turn * THREADS + thread;
                    const int tile_row = slot / TILE_P;
                    const int tile_p = slot % TILE_P;
                    a_tile[stage][tile_p][tile_row] = row0 + tile_row < m && next_p0 + tile_p < k
                        ? a[(row0 + tile_row) * k + next_p0 + tile_p] : 0.0f;
                }
                #pragma unroll
                for (int turn = 0; turn < TILE_P * TILE_COL / THREADS; ++turn) {
                    const int slot = turn * THREADS + thread;
                    const int tile_p = slot / TILE_COL;
                    const int tile_col = slot % TILE_COL;
                    b_tile[stage][tile_p][tile_col] = next_p0 + tile_p < k && col0 + tile_col < n
                        ? b[(next_p0 + tile_p) * n + col0 + tile_col] : 0.0f;
                }
            }
        }
        wait_for_copies();
        __syncthreads();
    }
    #pragma unroll
    for (int row_item = 0; row_item < ITEMS_ROW; ++row_item) {
        const int row = row0 + threadIdx.y * 4 + row_item;
        #pragma unroll
        for (int col_item = 0; col_item < ITEMS_COL; ++col_item) {
            const int col = col0 + threadIdx.x * 4 + col_item;
            if (row < m && col < n) c[row * n + col] = sum[row_item][col_item];
        }
    }
}
