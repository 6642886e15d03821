// C = alpha A A^T + beta C, where A is n x k: each thread takes the dot product of two rows.
// The original code.
static inline __device__ void syrk_as_written(dim3 gridDim, dim3 blockDim, dim3 blockIdx, dim3 threadIdx,
                                              int n, int k, float alpha, const float* a, float beta,
                                              float* c) {
    int j = blockIdx.x * blockDim.x + threadIdx.x;
    int i = blockIdx.y * blockDim.y + threadIdx.y;
    if (i < n && j < n) {
        const float* row_i = a + i * k;
        const float* row_j = a + j * k;
        float dot = 0.0f;
        for (int p = 0; p < k; p++) {
            dot += row_i[p] * row_j[p];
        }
        c[i * n + j] = alpha * dot + beta * c[i * n + j];
    }
}

// Whether the rewritten kernel is right for these arguments.
static inline __host__ __device__ bool syrk_applies(int n, int k, const float* a, float* c) {
    // An index may pass its end by a tile, and must still fit an int.
    return a != c && n <= 0x7ff00000 && k <= 0x7ff00000;
}

// Whether this launch of the original does just the work that the rewritten kernel does.
static inline __host__ __device__ bool syrk_covers(dim3 gridDim, dim3 blockDim, int n) {
    return blockDim.z == 1 && gridDim.z == 1 && (long long)blockDim.x * gridDim.x >= n &&
           (long long)blockDim.y * gridDim.y >= n;
}

// Runs the original code under an old launch, or where a test fails. Says whether it did.
static inline __device__ bool syrk_falls_back(int n, int k, float alpha, const float* a, float beta,
                                              float* c) {
    if (blockDim.x != 16 || blockDim.y != 8 || blockDim.z != 1 || gridDim.z != 2) {
        if (!syrk_covers(gridDim, blockDim, n)) __trap();
        syrk_as_written(gridDim, blockDim, blockIdx, threadIdx, n, k, alpha, a, beta, c);
        return true;
    }
    if (syrk_applies(n, k, a, c)) return false;
    // These threads stand in for those of the old launch.
    const dim3 grid((n + 31) / 32, (n + 7) / 8), block(32, 8);
    for (unsigned block_id = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
         block_id < grid.x * grid.y; block_id += gridDim.x * gridDim.y * gridDim.z) {
        for (unsigned thread_id = threadIdx.y * 16 + threadIdx.x; thread_id < 256; thread_id += 128) {
            syrk_as_written(grid, block, dim3(block_id % grid.x, block_id / grid.x, 0),
                            dim3(thread_id % block.x, thread_id / block.x, 0), n, k, alpha, a, beta, c);
        }
    }
    return true;
}

// Rewritten by Mapo, with this recipe:
//   mapo recipe 1
//   cudaize x=j:16 y=i:8
//   coarsen j 4 run=4
//   coarsen i 8 run=4
//   tile_by_index p=32
//   copy_to_shared a along=j+i pad=4 width=4
//   vectorize j 4
// Tested, with the original code to fall back on: buffers that are written overlap no others.
// The launch was: --grid ceil(n/32),ceil(n/8) --block 32,8
// mapo: --kernel syrk --grid ceil(n/64),ceil(n/128),2 --block 16,8 --arg n=1024 --arg k=1024
// mapo: --arg alpha=1.5 --arg beta=0.5
// mapo: --if 'k < 8' --kernel syrk_original --grid ceil(n/32),ceil(n/8) --block 32,8
__global__ void __launch_bounds__(256)
syrk(int n, int k, float alpha, const float* a, float beta, float* c) {
    if (syrk_falls_back(n, k, alpha, a, beta, c)) return;

    constexpr int BLOCK_X = 16;
    constexpr int BLOCK_Y = 8;
    constexpr int TILE_J = 64;
    constexpr int TILE_I = 64;
    constexpr int TILE_P = 32;
    constexpr int THREADS = BLOCK_X * BLOCK_Y;
    constexpr int ITEMS_I = TILE_I / BLOCK_Y;
    constexpr int ITEMS_J = TILE_J / BLOCK_X;

    // Any other launch would give wrong numbers.
    if ((long long)gridDim.x * TILE_J < n || (long long)gridDim.y * 2 * TILE_I < n) __trap();

    __shared__ __align__(16) float a_i_tile[TILE_P][TILE_I + 4];
    __shared__ __align__(16) float a_j_tile[TILE_P][TILE_J + 4];

    const int thread = threadIdx.y * BLOCK_X + threadIdx.x;
    const int i0 = (blockIdx.z * gridDim.y + blockIdx.y) * TILE_I;
    const int j0 = blockIdx.x * TILE_J;

    const bool is_aligned = ((size_t)a | (size_t)c) % 16 == 0 && k % 4 == 0 && n % 4 == 0;
    float dot[ITEMS_I][ITEMS_J] = {};
    for (int p0 = 0; p0 < k; p0 += TILE_P) {
        if (is_aligned && i0 + TILE_I <= n && p0 + TILE_P <= k && j0 + TILE_J <= n) {
            #pragma unroll
            for (int turn = 0; turn < TILE_I * TILE_P / (THREADS * 4); ++turn) {
                const int slot = (turn * THREADS + thread) * 4;
                const int tile_i = slot / TILE_P;
                const int tile_p = slot % TILE_P;
                __align__(16) float a_vector[4];
                *reinterpret_cast<float4*>(a_vector) =
                    *reinterpret_cast<const float4*>(&a[(long long)((i0 + tile_i) * k) + (p0 + tile_p)]);
                #pragma unroll
                for (int v = 0; v < 4; ++v) a_i_tile[tile_p + v][tile_i] = a_vector[v];
            }
            #pragma unroll
            for (int turn = 0; turn < TILE_J * TILE_P / (THREADS * 4); ++turn) {
                const int slot = (turn * THREADS + thread) * 4;
                const int tile_j = slot / TILE_P;
                const int tile_p = slot % TILE_P;
                __align__(16) float a_vector[4];
                *reinterpret_cast<float4*>(a_vector) =
                    *reinterpret_cast<const float4*>(&a[(long long)((j0 + tile_j) * k) + (p0 + tile_p)]);
                #pragma unroll
                for (int v = 0; v < 4; ++v) a_j_tile[tile_p + v][tile_j] = a_vector[v];
            }
        } else {
            #pragma unroll
            for (int turn = 0; turn < TILE_I * TILE_P / THREADS; ++turn) {
                const int slot = turn * THREADS + thread;
                const int tile_i = slot / TILE_P;
                const int tile_p = slot % TILE_P;
                a_i_tile[tile_p][tile_i] = i0 + tile_i < n && p0 + tile_p < k
                    ? a[(long long)((i0 + tile_i) * k) + (p0 + tile_p)] : 0.0f;
            }
            #pragma unroll
            for (int turn = 0; turn < TILE_J * TILE_P / THREADS; ++turn) {
                const int slot = turn * THREADS + thread;
                const int tile_j = slot / TILE_P;
                const int tile_p = slot % TILE_P;
                a_j_tile[tile_p][tile_j] = j0 + tile_j < n && p0 + tile_p < k
                    ? a[(long long)((j0 + tile_j) * k) + (p0 + tile_p)] : 0.0f;
            }
        }
        __syncthreads();
        #pragma unroll
        for (int local_p = 0; local_p < TILE_P; ++local_p) {
            #pragma unroll
            for (int i_item = 0; i_item < ITEMS_I; ++i_item) {
                const int local_i = i_item / 4 * (BLOCK_Y * 4) + threadIdx.y * 4 + i_item % 4;
                #pragma unroll
                for (int j_item = 0; j_item < ITEMS_J; ++j_item) {
                    const int local_j = threadIdx.x * 4 + j_item;
                    dot[i_item][j_item] += a_i_tile[local_p][local_i] * a_j_tile[local_p][local_j];
                }
            }
        }
        __syncthreads();
    }
    if (is_aligned && j0 + ((int)threadIdx.x + 1) * 4 <= n) {
        #pragma unroll
        for (int i_item = 0; i_item < ITEMS_I; ++i_item) {
            const int i = i0 + i_item / 4 * (BLOCK_Y * 4) + threadIdx.y * 4 + i_item % 4;
            if (i < n) {
                const int first_j = threadIdx.x * 4;
                __align__(16) float c_vector[4];
                *reinterpret_cast<float4*>(c_vector) =
                    *reinterpret_cast<const float4*>(&c[i * n + j0 + first_j]);
                #pragma unroll
                for (int v = 0; v < 4; ++v) c_vector[v] = alpha * dot[i_item][v] + beta * c_vector[v];
                *reinterpret_cast<float4*>(&c[i * n + j0 + first_j]) =
                    *reinterpret_cast<const float4*>(c_vector);
            }
        }
    } else {
        #pragma unroll
        for (int i_item = 0; i_item < ITEMS_I; ++i_item) {
            const int i = i0 + i_item / 4 * (BLOCK_Y * 4) + threadIdx.y * 4 + i_item % 4;
            #pragma unroll
            for (int j_item = 0; j_item < ITEMS_J; ++j_item) {
                const int j = j0 + threadIdx.x * 4 + j_item;
                if (i < n && j < n) c[i * n + j] = alpha * dot[i_item][j_item] + beta * c[i * n + j];
            }
        }
    }
}

__global__ void syrk_original(int n, int k, float alpha, const float* a, float beta, float* c) {
    syrk_as_written(gridDim, blockDim, blockIdx, threadIdx, n, k, alpha, a, beta, c);
}

#ifndef __CUDACC_RTC__
// Takes the original's launch, and runs the rewritten kernel wherever that is right and faster.
void syrk_launch(dim3 grid, dim3 block, size_t shared, cudaStream_t stream, int n, int k, float alpha,
                 const float* a, float beta, float* c) {
    if (syrk_covers(grid, block, n) && syrk_applies(n, k, a, c) && n > 0 && k >= 8) {
        const dim3 new_grid((n + 63) / 64, (n + 127) / 128, 2);
        syrk<<<new_grid, dim3(16, 8), 0, stream>>>(n, k, alpha, a, beta, c);
    } else {
        syrk_original<<<grid, block, shared, stream>>>(n, k, alpha, a, beta, c);
    }
}
#endif
