// C = A B for row-major matrices (m x k times k x n), one thread an element.
// The original code.
static inline __device__ void matmul_as_written(dim3 gridDim, dim3 blockDim, dim3 blockIdx, dim3 threadIdx,
                                                const float* a, const float* b, float* c, int m, int n,
                                                int k) {
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    int col = blockIdx.x * blockDim.x + threadIdx.x;
    if (row < m && col < n) {
        float sum = 0.0f;
        for (int i = 0; i < k; i++) {
            sum += a[row * k + i] * b[i * n + col];
        }
        c[row * n + col] = sum;
    }
}

// Whether the rewritten kernel is right for these arguments.
static inline __host__ __device__ bool matmul_applies(const float* a, const float* b, float* c, int m,
                                                      int n, int k) {
    // An index may pass its end by a tile, and must still fit an int.
    return a != c && b != c && m <= 0x7ff00000 && n <= 0x7ff00000 && k <= 0x7ff00000;
}

// Whether this launch of the original does just the work that the rewritten kernel does.
static inline __host__ __device__ bool matmul_covers(dim3 gridDim, dim3 blockDim, int m, int n) {
    return blockDim.z == 1 && gridDim.z == 1 && (long long)blockDim.x * gridDim.x >= n &&
           (long long)blockDim.y * gridDim.y >= m;
}

// Runs the original code under an old launch, or where a test fails. Says whether it did.
static inline __device__ bool matmul_falls_back(const float* a, const float* b, float* c, int m, int n,
                                                int k) {
    if (blockDim.x != 16 || blockDim.y != 8 || blockDim.z != 1 || gridDim.z != 2) {
        if (!matmul_covers(gridDim, blockDim, m, n)) __trap();
        matmul_as_written(gridDim, blockDim, blockIdx, threadIdx, a, b, c, m, n, k);
        return true;
    }
    if (matmul_applies(a, b, c, m, n, k)) return false;
    // These threads stand in for those of the old launch.
    const dim3 grid((n + 15) / 16, (m + 15) / 16), block(16, 16);
    for (unsigned block_id = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
         block_id < grid.x * grid.y; block_id += gridDim.x * gridDim.y * gridDim.z) {
        for (unsigned thread_id = threadIdx.y * 16 + threadIdx.x; thread_id < 256; thread_id += 128) {
            matmul_as_written(grid, block, dim3(block_id % grid.x, block_id / grid.x, 0),
                              dim3(thread_id % block.x, thread_id / block.x, 0), a, b, c, m, n, k);
        }
    }
    return true;
}

namespace matmul_helpers {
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
//   cudaize x=col:16 y=row:8
//   coarsen col 4 run=4
//   coarsen row 8 run=4
//   tile_by_index i=16
//   copy_to_shared a along=row pad=4 width=4
//   copy_to_shared b width=4
//   vectorize col 4
//   prefetch i via=async
// Tested, with the original code to fall back on: buffers that are written overlap no others.
// The launch was: --grid ceil(n/16),ceil(m/16) --block 16,16
// mapo: --kernel matmul --grid ceil(n/64),ceil(m/128),2 --block 16,8 --arg m=1024 --arg n=1024
// mapo: --arg k=1024
// mapo: --if 'n < 16 or k < 2' --kernel matmul_original --grid ceil(n/16),ceil(m/16) --block 16,16
__global__ void __launch_bounds__(256)
matmul(const float* a, const float* b, float* c, int m, int n, int k) {
    if (matmul_falls_back(a, b, c, m, n, k)) return;

    using matmul_helpers::copy_async;
    using matmul_helpers::wait_for_copies;
    constexpr int BLOCK_X = 16;
    constexpr int BLOCK_Y = 8;
    constexpr int TILE_COL = 64;
    constexpr int TILE_ROW = 64;
    constexpr int TILE_I = 16;
    constexpr int THREADS = BLOCK_X * BLOCK_Y;
    constexpr int ITEMS_ROW = TILE_ROW / BLOCK_Y;
    constexpr int ITEMS_COL = TILE_COL / BLOCK_X;

    // Any other launch would give wrong numbers.
    if ((long long)gridDim.x * TILE_COL < n || (long long)gridDim.y * 2 * TILE_ROW < m) __trap();

    __shared__ __align__(16) float a_tile[2][TILE_I][TILE_ROW + 4];
    __shared__ __align__(16) float b_tile[2][TILE_I][TILE_COL];

    const int thread = threadIdx.y * BLOCK_X + threadIdx.x;
    const int row0 = (blockIdx.z * gridDim.y + blockIdx.y) * TILE_ROW;
    const int col0 = blockIdx.x * TILE_COL;

    const bool is_aligned = ((size_t)a | (size_t)b | (size_t)c) % 16 == 0 && k % 4 == 0 && n % 4 == 0;
    float sum[ITEMS_ROW][ITEMS_COL] = {};
    #pragma unroll 1
    for (int i0 = -TILE_I; i0 < k; i0 += TILE_I) {
        const int next_i0 = i0 + TILE_I;
        const int stage = next_i0 / TILE_I % 2;
        __align__(16) float a_next[TILE_ROW * TILE_I / (THREADS * 4)][4];
        const bool is_whole_tile = is_aligned && row0 + TILE_ROW <= m && next_i0 + TILE_I <= k &&
            col0 + TILE_COL <= n;
        if (next_i0 < k && is_whole_tile) {
            #pragma unroll
            for (int turn = 0; turn < TILE_ROW * TILE_I / (THREADS * 4); ++turn) {
                const int slot = (turn * THREADS + thread) * 4;
                const int tile_row = slot / TILE_I;
                const int tile_i = slot % TILE_I;
                *reinterpret_cast<float4*>(a_next[turn]) =
                    *reinterpret_cast<const float4*>(&a[(row0 + tile_row) * k + next_i0 + tile_i]);
            }
            #pragma unroll
            for (int turn = 0; turn < TILE_I * TILE_COL / (THREADS * 4); ++turn) {
                const int slot = (turn * THREADS + thread) * 4;
                const int tile_i = slot / TILE_COL;
                const int tile_col = slot % TILE_COL;
                copy_async(&b_tile[stage][tile_i][tile_col], &b[(next_i0 + tile_i) * n + col0 + tile_col]);
            }
        }
        if (i0 >= 0) {
            #pragma unroll
            for (int local_i = 0; local_i < TILE_I; ++local_i) {
                #pragma unroll
                for (int row_item = 0; row_item < ITEMS_ROW; ++row_item) {
                    const int local_row = row_item / 4 * (BLOCK_Y * 4) + threadIdx.y * 4 + row_item % 4;
                    #pragma unroll
                    for (int col_item = 0; col_item < ITEMS_COL; ++col_item) {
                        const int local_col = threadIdx.x * 4 + col_item;
                        sum[row_item][col_item] += a_tile[1 - stage][local_i][local_row] *
                            b_tile[1 - stage][local_i][local_col];
                    }
                }
            }
        }
        if (next_i0 < k) {
            if (is_whole_tile) {
                #pragma unroll
                for (int turn = 0; turn < TILE_ROW * TILE_I / (THREADS * 4); ++turn) {
                    const int slot = (turn * THREADS + thread) * 4;
                    const int tile_row = slot / TILE_I;
                    const int tile_i = slot % TILE_I;
                    #pragma unroll
                    for (int v = 0; v < 4; ++v) a_tile[stage][tile_i + v][tile_row] = a_next[turn][v];
                }
            } else {
                #pragma unroll
                for (int turn = 0; turn < TILE_ROW * TILE_I / THREADS; ++turn) {
                    const int slot = turn * THREADS + thread;
                    const int tile_row = slot / TILE_I;
                    const int tile_i = slot % TILE_I;
                    a_tile[stage][tile_i][tile_row] = row0 + tile_row < m && next_i0 + tile_i < k
                        ? a[(row0 + tile_row) * k + next_i0 + tile_i] : 0.0f;
                }
                #pragma unroll
                for (int turn = 0; turn < TILE_I * TILE_COL / THREADS; ++turn) {
                    const int slot = turn * THREADS + thread;
                    const int tile_i = slot / TILE_COL;
                    const int tile_col = slot % TILE_COL;
                    b_tile[stage][tile_i][tile_col] = next_i0 + tile_i < k && col0 + tile_col < n
                        ? b[(next_i0 + tile_i) * n + col0 + tile_col] : 0.0f;
                }
            }
        }
        wait_for_copies();
        __syncthreads();
    }
    if (is_aligned && col0 + ((int)threadIdx.x + 1) * 4 <= n) {
        #pragma unroll
        for (int row_item = 0; row_item < ITEMS_ROW; ++row_item) {
            const int row = row0 + row_item / 4 * (BLOCK_Y * 4) + threadIdx.y * 4 + row_item % 4;
            if (row < m) {
                const int first_col = threadIdx.x * 4;
                __align__(16) float c_vector[4];
                #pragma unroll
                for (int v = 0; v < 4; ++v) c_vector[v] = sum[row_item][v];
                *reinterpret_cast<float4*>(&c[row * n + col0 + first_col]) =
                    *reinterpret_cast<const float4*>(c_vector);
            }
        }
    } else {
        #pragma unroll
        for (int row_item = 0; row_item < ITEMS_ROW; ++row_item) {
            const int row = row0 + row_item / 4 * (BLOCK_Y * 4) + threadIdx.y * 4 + row_item % 4;
            #pragma unroll
            for (int col_item = 0; col_item < ITEMS_COL; ++col_item) {
                const int col = col0 + threadIdx.x * 4 + col_item;
                if (row < m && col < n) c[row * n + col] = sum[row_item][col_item];
            }
        }
    }
}

__global__ void matmul_original(const float* a, const float* b, float* c, int m, int n, int k) {
    matmul_as_written(gridDim, blockDim, blockIdx, threadIdx, a, b, c, m, n, k);
}

#ifndef __CUDACC_RTC__
// Takes the original's launch, and runs the rewritten kernel wherever that is right and faster.
void matmul_launch(dim3 grid, dim3 block, size_t shared, cudaStream_t stream, const float* a,
                   const float* b, float* c, int m, int n, int k) {
    if (matmul_covers(grid, block, m, n) && matmul_applies(a, b, c, m, n, k) && m > 0 && n >= 16 && k >= 2) {
        const dim3 new_grid((n + 63) / 64, (m + 127) / 128, 2);
        matmul<<<new_grid, dim3(16, 8), 0, stream>>>(a, b, c, m, n, k);
    } else {
        matmul_original<<<grid, block, shared, stream>>>(a, b, c, m, n, k);
    }
}
#endif
