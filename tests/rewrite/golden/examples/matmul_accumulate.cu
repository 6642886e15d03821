// C += A B, written as the loops of a CPU version: x takes the rows and the sum builds up in C.
#define AT(matrix, row, col, width) matrix[(row) * (width) + (col)]

// The original code.
static inline __device__ void matmul_accumulate_as_written(
    dim3 gridDim, dim3 blockDim, dim3 blockIdx, dim3 threadIdx, float* a, float* b, float* c, int m, int n,
    int k) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    int j = blockIdx.y * blockDim.y + threadIdx.y;
    if (i < m && j < n) {
        for (int p = 0; p < k; p++) {
            AT(c, i, j, n) += AT(a, i, p, k) * AT(b, p, j, n);
        }
    }
}

// Whether the rewritten kernel is right for these arguments.
static inline __host__ __device__ bool matmul_accumulate_applies(float* a, float* b, float* c, int m,
                                                                 int n, int k) {
    // An index may pass its end by a tile, and must still fit an int.
    if (k < 0 || n < 0 || n > 0x7ff00000 || m > 0x7ff00000 || k > 0x7ff00000) return false;
    const size_t a_start = (size_t)a, a_end = (size_t)(a + (long long)k * m);
    const size_t c_start = (size_t)c, c_end = (size_t)(c + (long long)m * n);
    const size_t b_start = (size_t)b, b_end = (size_t)(b + (long long)k * n);
    return (a_end <= c_start || c_end <= a_start) && (b_end <= c_start || c_end <= b_start);
}

// Runs the original code under an old launch, or where a test fails. Says whether it did.
static inline __device__ bool matmul_accumulate_falls_back(float* a, float* b, float* c, int m, int n,
                                                           int k) {
    if (blockDim.x != 16 || blockDim.y != 8 || blockDim.z != 1 || gridDim.z != 2) {
        if (blockDim.z != 1 || gridDim.z != 1 || (long long)blockDim.x * gridDim.x < m ||
            (long long)blockDim.y * gridDim.y < n) {
            __trap();
        }
        matmul_accumulate_as_written(gridDim, blockDim, blockIdx, threadIdx, a, b, c, m, n, k);
        return true;
    }
    if (matmul_accumulate_applies(a, b, c, m, n, k)) return false;
    // These threads stand in for those of the old launch.
    const dim3 grid((m + 15) / 16, (n + 15) / 16), block(16, 16);
    for (unsigned block_id = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
         block_id < grid.x * grid.y; block_id += gridDim.x * gridDim.y * gridDim.z) {
        for (unsigned thread_id = threadIdx.y * 16 + threadIdx.x; thread_id < 256; thread_id += 128) {
            matmul_accumulate_as_written(grid, block, dim3(block_id % grid.x, block_id / grid.x, 0),
                                         dim3(thread_id % block.x, thread_id / block.x, 0), a, b, c, m, n, k);
        }
    }
    return true;
}

// Rewritten by Mapo, with this recipe:
//   mapo recipe 1
//   copy_to_registers c
//   cudaize x=j:16 y=i:8
//   coarsen j 4 run=4
//   coarsen i 8 run=4
//   tile_by_index p=16
//   copy_to_shared a along=i pad=4 width=4
//   copy_to_shared b width=4
// Tested, with the original code to fall back on: buffers that are written overlap no others.
// The launch was: --grid ceil(m/16),ceil(n/16) --block 16,16
// mapo: --grid ceil(m/64),ceil(n/128),2 --block 16,8 --arg m=1024 --arg n=1024 --arg k=512
__global__ void __launch_bounds__(256)
matmul_accumulate(float* a, float* b, float* c, int m, int n, int k) {
    if (matmul_accumulate_falls_back(a, b, c, m, n, k)) return;

    constexpr int BLOCK_X = 16;
    constexpr int BLOCK_Y = 8;
    constexpr int TILE_J = 64;
    constexpr int TILE_I = 64;
    constexpr int TILE_P = 16;
    constexpr int THREADS = BLOCK_X * BLOCK_Y;
    constexpr int ITEMS_J = TILE_J / BLOCK_X;
    constexpr int ITEMS_I = TILE_I / BLOCK_Y;

    // Any other launch would give wrong numbers.
    if ((long long)gridDim.y * 2 * TILE_J < n || (long long)gridDim.x * TILE_I < m) __trap();

    __shared__ __align__(16) float a_tile[TILE_P][TILE_I + 4];
    __shared__ __align__(16) float b_tile[TILE_P][TILE_J];

    const int thread = threadIdx.y * BLOCK_X + threadIdx.x;
    const int j0 = (blockIdx.z * gridDim.y + blockIdx.y) * TILE_J;
    const int i0 = blockIdx.x * TILE_I;

    float c_value[ITEMS_I][ITEMS_J] = {};
    #pragma unroll
    for (int i_item = 0; i_item < ITEMS_I; ++i_item) {
        const int i = i0 + i_item / 4 * (BLOCK_Y * 4) + threadIdx.y * 4 + i_item % 4;
        #pragma unroll
        for (int j_item = 0; j_item < ITEMS_J; ++j_item) {
            const int j = j0 + threadIdx.x * 4 + j_item;
            if (j < n && i < m) c_value[i_item][j_item] = k > 0 ? AT(c, i, j, n) : 0.0f;
        }
    }
    const bool is_aligned = ((size_t)a | (size_t)b) % 16 == 0 && k % 4 == 0 && n % 4 == 0;
    for (int p0 = 0; p0 < k; p0 += TILE_P) {
        if (is_aligned && i0 + TILE_I <= m && p0 + TILE_P <= k && j0 + TILE_J <= n) {
            #pragma unroll
            for (int turn = 0; turn < TILE_I * TILE_P / (THREADS * 4); ++turn) {
                const int slot = (turn * THREADS + thread) * 4;
                const int tile_i = slot / TILE_P;
                const int tile_p = slot % TILE_P;
                __align__(16) float a_vector[4];
                *reinterpret_cast<float4*>(a_vector) =
                    *reinterpret_cast<const float4*>(&a[(i0 + tile_i) * k + p0 + tile_p]);
                #pragma unroll
                for (int v = 0; v < 4; ++v) a_tile[tile_p + v][tile_i] = a_vector[v];
            }
            #pragma unroll
            for (int turn = 0; turn < TILE_P * TILE_J / (THREADS * 4); ++turn) {
                const int slot = (turn * THREADS + thread) * 4;
                const int tile_p = slot / TILE_J;
                const int tile_j = slot % TILE_J;
                __align__(16) float b_vector[4];
                *reinterpret_cast<float4*>(b_vector) =
                    *reinterpret_cast<const float4*>(&b[(p0 + tile_p) * n + j0 + tile_j]);
                #pragma unroll
                for (int v = 0; v < 4; ++v) b_tile[tile_p][tile_j + v] = b_vector[v];
            }
        } else {
            #pragma unroll
            for (int turn = 0; turn < TILE_I * TILE_P / THREADS; ++turn) {
                const int slot = turn * THREADS + thread;
                const int tile_i = slot / TILE_P;
                const int tile_p = slot % TILE_P;
                a_tile[tile_p][tile_i] = i0 + tile_i < m && p0 + tile_p < k
                    ? a[(i0 + tile_i) * k + p0 + tile_p] : 0.0f;
            }
            #pragma unroll
            for (int turn = 0; turn < TILE_P * TILE_J / THREADS; ++turn) {
                const int slot = turn * THREADS + thread;
                const int tile_p = slot / TILE_J;
                const int tile_j = slot % TILE_J;
                b_tile[tile_p][tile_j] = p0 + tile_p < k && j0 + tile_j < n
                    ? b[(p0 + tile_p) * n + j0 + tile_j] : 0.0f;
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
                    c_value[i_item][j_item] += a_tile[local_p][local_i] * b_tile[local_p][local_j];
                }
            }
        }
        __syncthreads();
    }
    #pragma unroll
    for (int i_item = 0; i_item < ITEMS_I; ++i_item) {
        const int i = i0 + i_item / 4 * (BLOCK_Y * 4) + threadIdx.y * 4 + i_item % 4;
        #pragma unroll
        for (int j_item = 0; j_item < ITEMS_J; ++j_item) {
            const int j = j0 + threadIdx.x * 4 + j_item;
            if (j < n && i < m && k > 0) AT(c, i, j, n) = c_value[i_item][j_item];
        }
    }
}
