// C = alpha A B + beta C for row-major matrices (M x K times K x N).
// The original code.
static inline __device__ void sgemm_as_written(dim3 gridDim, dim3 blockDim, dim3 blockIdx, dim3 threadIdx,
                                               int M, int N, int K, float alpha, const float* A,
                                               const float* B, float beta, float* C) {
    const int row = blockIdx.x * blockDim.x + threadIdx.x;
    const int col = blockIdx.y * blockDim.y + threadIdx.y;
    if (row >= M || col >= N) return;

    float dot = 0.0f;
    for (int k = 0; k < K; ++k) {
        dot += A[row * K + k] * B[k * N + col];
    }
    C[row * N + col] = alpha * dot + beta * C[row * N + col];
}

// Whether the rewritten kernel is right for these arguments.
static inline __host__ __device__ bool sgemm_applies(int M, int N, int K, const float* A, const float* B,
                                                     float* C) {
    // An index may pass its end by a tile, and must still fit an int.
    return A != C && B != C && N <= 0x7ff00000 && M <= 0x7ff00000 && K <= 0x7ff00000;
}

// Whether this launch of the original does just the work that the rewritten kernel does.
static inline __host__ __device__ bool sgemm_covers(dim3 gridDim, dim3 blockDim, int M, int N) {
    return blockDim.z == 1 && gridDim.z == 1 && (long long)blockDim.x * gridDim.x >= M &&
           (long long)blockDim.y * gridDim.y >= N;
}

// Runs the original code under an old launch, or where a test fails. Says whether it did.
static inline __device__ bool sgemm_falls_back(int M, int N, int K, float alpha, const float* A,
                                               const float* B, float beta, float* C) {
    if (blockDim.x != 16 || blockDim.y != 16 || blockDim.z != 1 || gridDim.z != 2) {
        if (!sgemm_covers(gridDim, blockDim, M, N)) __trap();
        sgemm_as_written(gridDim, blockDim, blockIdx, threadIdx, M, N, K, alpha, A, B, beta, C);
        return true;
    }
    if (sgemm_applies(M, N, K, A, B, C)) return false;
    // These threads stand in for those of the old launch.
    const dim3 grid((M + 31) / 32, (N + 31) / 32), block(32, 32);
    for (unsigned block_id = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
         block_id < grid.x * grid.y; block_id += gridDim.x * gridDim.y * gridDim.z) {
        for (unsigned thread_id = threadIdx.y * 16 + threadIdx.x; thread_id < 1024; thread_id += 256) {
            sgemm_as_written(grid, block, dim3(block_id % grid.x, block_id / grid.x, 0),
                             dim3(thread_id % block.x, thread_id / block.x, 0), M, N, K, alpha, A, B, beta,
                             C);
        }
    }
    return true;
}

namespace sgemm_helpers {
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
//   cudaize x=col:16 y=row:16
//   coarsen col 8 run=4
//   coarsen row 8 run=4
//   tile_by_index k=16
//   copy_to_shared A along=row pad=4 width=4
//   copy_to_shared B width=4
//   vectorize col 4
//   launch_bounds 2
//   prefetch k via=async
// Tested, with the original code to fall back on: buffers that are written overlap no others.
// The launch was: --grid ceil(M/32),ceil(N/32) --block 32,32
// mapo: --kernel sgemm --grid ceil(M/128),ceil(N/256),2 --block 16,16 --arg M=4096 --arg N=4096
// mapo: --arg K=4096 --arg alpha=1.5 --arg beta=0.5
// mapo: --if 'M < 8 or N < 16' --kernel sgemm_original --grid ceil(M/32),ceil(N/32) --block 32,32
__global__ void __launch_bounds__(256, 2)
sgemm(int M, int N, int K, float alpha, const float* A, const float* B, float beta, float* C) {
    if (sgemm_falls_back(M, N, K, alpha, A, B, beta, C)) return;

    using sgemm_helpers::copy_async;
    using sgemm_helpers::wait_for_copies;
    constexpr int BLOCK_X = 16;
    constexpr int BLOCK_Y = 16;
    constexpr int TILE_COL = 128;
    constexpr int TILE_ROW = 128;
    constexpr int TILE_K = 16;
    constexpr int THREADS = BLOCK_X * BLOCK_Y;
    constexpr int ITEMS_COL = TILE_COL / BLOCK_X;
    constexpr int ITEMS_ROW = TILE_ROW / BLOCK_Y;

    // Any other launch would give wrong numbers.
    if ((long long)gridDim.y * 2 * TILE_COL < N || (long long)gridDim.x * TILE_ROW < M) __trap();

    __shared__ __align__(16) float A_tile[2][TILE_K][TILE_ROW + 4];
    __shared__ __align__(16) float B_tile[2][TILE_K][TILE_COL];

    const int thread = threadIdx.y * BLOCK_X + threadIdx.x;
    const int col0 = (blockIdx.z * gridDim.y + blockIdx.y) * TILE_COL;
    const int row0 = blockIdx.x * TILE_ROW;

    const bool is_aligned = ((size_t)A | (size_t)B | (size_t)C) % 16 == 0 && K % 4 == 0 && N % 4 == 0;
    float dot[ITEMS_ROW][ITEMS_COL] = {};
    #pragma unroll 1
    for (int k0 = -TILE_K; k0 < K; k0 += TILE_K) {
        const int next_k0 = k0 + TILE_K;
        const int stage = next_k0 / TILE_K % 2;
        __align__(16) float A_next[TILE_ROW * TILE_K / (THREADS * 4)][4];
        const bool is_whole_tile = is_aligned && row0 + TILE_ROW <= M && next_k0 + TILE_K <= K &&
            col0 + TILE_COL <= N;
        if (next_k0 < K && is_whole_tile) {
            #pragma unroll
            for (int turn = 0; turn < TILE_ROW * TILE_K / (THREADS * 4); ++turn) {
                const int slot = (turn * THREADS + thread) * 4;
                const int tile_row = slot / TILE_K;
                const int tile_k = slot % TILE_K;
                *reinterpret_cast<float4*>(A_next[turn]) =
                    *reinterpret_cast<const float4*>(&A[(row0 + tile_row) * K + next_k0 + tile_k]);
            }
            #pragma unroll
            for (int turn = 0; turn < TILE_K * TILE_COL / (THREADS * 4); ++turn) {
                const int slot = (turn * THREADS + thread) * 4;
                const int tile_k = slot / TILE_COL;
                const int tile_col = slot % TILE_COL;
                copy_async(&B_tile[stage][tile_k][tile_col], &B[(next_k0 + tile_k) * N + col0 + tile_col]);
            }
        }
        if (k0 >= 0) {
            #pragma unroll
            for (int local_k = 0; local_k < TILE_K; ++local_k) {
                #pragma unroll
                for (int row_item = 0; row_item < ITEMS_ROW; ++row_item) {
                    const int local_row = row_item / 4 * (BLOCK_Y * 4) + threadIdx.y * 4 + row_item % 4;
                    #pragma unroll
                    for (int col_item = 0; col_item < ITEMS_COL; ++col_item) {
                        const int local_col = col_item / 4 * (BLOCK_X * 4) + threadIdx.x * 4 + col_item % 4;
                        dot[row_item][col_item] += A_tile[1 - stage][local_k][local_row] *
                            B_tile[1 - stage][local_k][local_col];
                    }
                }
            }
        }
        if (next_k0 < K) {
            if (is_whole_tile) {
                #pragma unroll
                for (int turn = 0; turn < TILE_ROW * TILE_K / (THREADS * 4); ++turn) {
                    const int slot = (turn * THREADS + thread) * 4;
                    const int tile_row = slot / TILE_K;
                    const int tile_k = slot % TILE_K;
                    #pragma unroll
                    for (int v = 0; v < 4; ++v) A_tile[stage][tile_k + v][tile_row] = A_next[turn][v];
                }
            } else {
                #pragma unroll
                for (int turn = 0; turn < TILE_ROW * TILE_K / THREADS; ++turn) {
                    const int slot = turn * THREADS + thread;
                    const int tile_row = slot / TILE_K;
                    const int tile_k = slot % TILE_K;
                    A_tile[stage][tile_k][tile_row] = row0 + tile_row < M && next_k0 + tile_k < K
                        ? A[(row0 + tile_row) * K + next_k0 + tile_k] : 0.0f;
                }
                #pragma unroll
                for (int turn = 0; turn < TILE_K * TILE_COL / THREADS; ++turn) {
                    const int slot = turn * THREADS + thread;
                    const int tile_k = slot / TILE_COL;
                    const int tile_col = slot % TILE_COL;
                    B_tile[stage][tile_k][tile_col] = next_k0 + tile_k < K && col0 + tile_col < N
                        ? B[(next_k0 + tile_k) * N + col0 + tile_col] : 0.0f;
                }
            }
        }
        wait_for_copies();
        __syncthreads();
    }
    if (is_aligned && col0 + TILE_COL <= N) {
        #pragma unroll
        for (int row_item = 0; row_item < ITEMS_ROW; ++row_item) {
            const int row = row0 + row_item / 4 * (BLOCK_Y * 4) + threadIdx.y * 4 + row_item % 4;
            if (row < M) {
                #pragma unroll
                for (int col_item = 0; col_item < ITEMS_COL; col_item += 4) {
                    const int first_col = col_item * BLOCK_X + threadIdx.x * 4;
                    __align__(16) float C_vector[4];
                    *reinterpret_cast<float4*>(C_vector) =
                        *reinterpret_cast<const float4*>(&C[row * N + col0 + first_col]);
                    #pragma unroll
                    for (int v = 0; v < 4; ++v) {
                        C_vector[v] = alpha * dot[row_item][col_item + v] + beta * C_vector[v];
                    }
                    *reinterpret_cast<float4*>(&C[row * N + col0 + first_col]) =
                        *reinterpret_cast<const float4*>(C_vector);
                }
            }
        }
    } else {
        #pragma unroll
        for (int row_item = 0; row_item < ITEMS_ROW; ++row_item) {
            const int row = row0 + row_item / 4 * (BLOCK_Y * 4) + threadIdx.y * 4 + row_item % 4;
            #pragma unroll
            for (int col_item = 0; col_item < ITEMS_COL; ++col_item) {
                const int col = col0 + col_item / 4 * (BLOCK_X * 4) + threadIdx.x * 4 + col_item % 4;
                if (col < N && row < M) {
                    C[row * N + col] = alpha * dot[row_item][col_item] + beta * C[row * N + col];
                }
            }
        }
    }
}

__global__ void sgemm_original(int M, int N, int K, float alpha, const float* A, const float* B, float beta,
                               float* C) {
    sgemm_as_written(gridDim, blockDim, blockIdx, threadIdx, M, N, K, alpha, A, B, beta, C);
}

#ifndef __CUDACC_RTC__
// Takes the original's launch, and runs the rewritten kernel wherever that is right and faster.
void sgemm_launch(dim3 grid, dim3 block, size_t shared, cudaStream_t stream, int M, int N, int K,
                  float alpha, const float* A, const float* B, float beta, float* C) {
    if (sgemm_covers(grid, block, M, N) && sgemm_applies(M, N, K, A, B, C) && M >= 8 && N >= 16) {
        const dim3 new_grid((M + 127) / 128, (N + 255) / 256, 2);
        sgemm<<<new_grid, dim3(16, 16), 0, stream>>>(M, N, K, alpha, A, B, beta, C);
    } else {
        sgemm_original<<<grid, block, shared, stream>>>(M, N, K, alpha, A, B, beta, C);
    }
}
#endif
