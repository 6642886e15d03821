typedef float real;

// The original code.
static inline __device__ void product_as_written(dim3 gridDim, dim3 blockDim, dim3 blockIdx, dim3 threadIdx,
                                                 const real* a, const real* b, real* c, real alpha,
                                                 real beta, int m, int n, int k) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    int col = blockIdx.y * blockDim.y + threadIdx.y;
    if (row >= m || col >= n) return;
    // What is there already is scaled first.
    c[row * n + col] *= beta;
    for (int p = 0; p < k; ++p) c[row * n + col] += alpha * a[row * k + p] * b[p * n + col];
}

// Whether the rewritten kernel is right for these arguments.
static inline __host__ __device__ bool product_applies(const real* a, const real* b, real* c, real alpha,
                                                       int m, int n, int k) {
    // An index may pass its end by a tile, and must still fit an int.
    if (k < 0 || n < 0 || !(alpha - alpha == 0) || n > 0x7ff00000 || m > 0x7ff00000 || k > 0x7ff00000) {
        return false;
    }
    const size_t a_start = (size_t)a, a_end = (size_t)(a + (long long)k * m);
    const size_t c_start = (size_t)c, c_end = (size_t)(c + (long long)m * n);
    const size_t b_start = (size_t)b, b_end = (size_t)(b + (long long)k * n);
    return (a_end <= c_start || c_end <= a_start) && (b_end <= c_start || c_end <= b_start);
}

// Runs the original code under an old launch, or where a test fails. Says whether it did.
static inline __device__ bool product_falls_back(const real* a, const real* b, real* c, real alpha,
                                                 real beta, int m, int n, int k) {
    if (blockDim.x != 16 || blockDim.y != 16 || blockDim.z != 1 || gridDim.z != 2) {
        if (blockDim.z != 1 || gridDim.z != 1 || (long long)blockDim.x * gridDim.x < m ||
            (long long)blockDim.y * gridDim.y < n) {
            __trap();
        }
        product_as_written(gridDim, blockDim, blockIdx, threadIdx, a, b, c, alpha, beta, m, n, k);
        return true;
    }
    if (product_applies(a, b, c, alpha, m, n, k)) return false;
    // These threads stand in for those of the old launch.
    const dim3 grid((m + 15) / 16, (n + 15) / 16), block(16, 16);
    for (unsigned block_id = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
         block_id < grid.x * grid.y; block_id += gridDim.x * gridDim.y * gridDim.z) {
        product_as_written(grid, block, dim3(block_id % grid.x, block_id / grid.x, 0), threadIdx, a, b, c,
                           alpha, beta, m, n, k);
    }
    return true;
}

// Rewritten by Mapo, with this recipe:
//   mapo recipe 1
//   copy_to_registers c
//   cudaize x=col:16 y=row:16
//   coarsen col 8 run=4
//   coarsen row 8 run=4
//   tile_by_index p=8
//   copy_to_shared a along=row pad=4 width=4
//   copy_to_shared b width=4
//   vectorize col 4
//   launch_bounds 2
//   restrict
// Tested, with the original code to fall back on: buffers that are written overlap no others; alpha is
//   finite.
// The launch was: --grid ceil(m/16),ceil(n/16) --block 16,16
// mapo: --grid ceil(m/128),ceil(n/256),2 --block 16,16 --arg m=4096 --arg n=4096 --arg k=4096
__global__ void __launch_bounds__(256, 2)
product(const real* a, const real* b, real* c, real alpha, real beta, int m, int n, int k) {
    if (product_falls_back(a, b, c, alpha, beta, m, n, k)) return;

    constexpr int BLOCK_X = 16;
    constexpr int BLOCK_Y = 16;
    constexpr int TILE_COL = 128;
    constexpr int TILE_ROW = 128;
    constexpr int TILE_P = 8;
    constexpr int THREADS = BLOCK_X * BLOCK_Y;
    constexpr int ITEMS_COL = TILE_COL / BLOCK_X;
    constexpr int ITEMS_ROW = TILE_ROW / BLOCK_Y;

    // Any other launch would give wrong numbers.
    if ((long long)gridDim.y * 2 * TILE_COL < n || (long long)gridDim.x * TILE_ROW < m) __trap();

    [&](const real* __restrict__ a, const real* __restrict__ b, real* __restrict__ c) {
        __shared__ __align__(16) real a_tile[TILE_P][TILE_ROW + 4];
        __shared__ __align__(16) real b_tile[TILE_P][TILE_COL];

        const int thread = threadIdx.y * BLOCK_X + threadIdx.x;
        const int col0 = (blockIdx.z * gridDim.y + blockIdx.y) * TILE_COL;
        const int row0 = blockIdx.x * TILE_ROW;

        const bool is_aligned = ((size_t)c | (size_t)a | (size_t)b) % 16 == 0 && sizeof(real) == 4 &&
            n % 4 == 0 && k % 4 == 0;
        real c_value[ITEMS_ROW][ITEMS_COL] = {};
        // What is there already is scaled first.
        if (is_aligned && col0 + TILE_COL <= n) {
            #pragma unroll
            for (int row_item = 0; row_item < ITEMS_ROW; ++row_item) {
                const int row = row0 + row_item / 4 * (BLOCK_Y * 4) + threadIdx.y * 4 + row_item % 4;
                if (row < m) {
                    #pragma unroll
                    for (int col_item = 0; col_item < ITEMS_COL; col_item += 4) {
                        const int first_col = col_item * BLOCK_X + threadIdx.x * 4;
                        __align__(16) real c_vector[4];
                        *reinterpret_cast<float4*>(c_vector) =
                            *reinterpret_cast<const float4*>(&c[row * n + col0 + first_col]);
                        #pragma unroll
                        for (int v = 0; v < 4; ++v) {
                            c_value[row_item][col_item + v] = c_vector[v];
                            c_value[row_item][col_item + v] *= beta;
                        }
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
                    if (col < n && row < m) {
                        c_value[row_item][col_item] = c[row * n + col];
                        c_value[row_item][col_item] *= beta;
                    }
                }
            }
        }
        for (int p0 = 0; p0 < k; p0 += TILE_P) {
            if (is_aligned && row0 + TILE_ROW <= m && p0 + TILE_P <= k && col0 + TILE_COL <= n) {
                #pragma unroll
                for (int turn = 0; turn < TILE_ROW * TILE_P / (THREADS * 4); ++turn) {
                    const int slot = (turn * THREADS + thread) * 4;
                    const int tile_row = slot / TILE_P;
                    const int tile_p = slot % TILE_P;
                    __align__(16) real a_vector[4];
                    *reinterpret_cast<float4*>(a_vector) =
                        __ldg(reinterpret_cast<const float4*>(&a[(row0 + tile_row) * k + p0 + tile_p]));
                    #pragma unroll
                    for (int v = 0; v < 4; ++v) a_tile[tile_p + v][tile_row] = a_vector[v];
                }
                #pragma unroll
                for (int turn = 0; turn < TILE_P * TILE_COL / (THREADS * 4); ++turn) {
                    const int slot = (turn * THREADS + thread) * 4;
                    const int tile_p = slot / TILE_COL;
                    const int tile_col = slot % TILE_COL;
                    __align__(16) real b_vector[4];
                    *reinterpret_cast<float4*>(b_vector) =
                        __ldg(reinterpret_cast<const float4*>(&b[(p0 + tile_p) * n + col0 + tile_col]));
                    #pragma unroll
                    for (int v = 0; v < 4; ++v) b_tile[tile_p][tile_col + v] = b_vector[v];
                }
            } else {
                #pragma unroll
                for (int turn = 0; turn < TILE_ROW * TILE_P / THREADS; ++turn) {
                    const int slot = turn * THREADS + thread;
                    const int tile_row = slot / TILE_P;
                    const int tile_p = slot % TILE_P;
                    a_tile[tile_p][tile_row] = row0 + tile_row < m && p0 + tile_p < k
                        ? __ldg(&a[(row0 + tile_row) * k + p0 + tile_p]) : 0;
                }
                #pragma unroll
                for (int turn = 0; turn < TILE_P * TILE_COL / THREADS; ++turn) {
                    const int slot = turn * THREADS + thread;
                    const int tile_p = slot / TILE_COL;
                    const int tile_col = slot % TILE_COL;
                    b_tile[tile_p][tile_col] = p0 + tile_p < k && col0 + tile_col < n
                        ? __ldg(&b[(p0 + tile_p) * n + col0 + tile_col]) : 0;
                }
            }
            __syncthreads();
            #pragma unroll
            for (int local_p = 0; local_p < TILE_P; ++local_p) {
                #pragma unroll
                for (int row_item = 0; row_item < ITEMS_ROW; ++row_item) {
                    const int local_row = row_item / 4 * (BLOCK_Y * 4) + threadIdx.y * 4 + row_item % 4;
                    #pragma unroll
                    for (int col_item = 0; col_item < ITEMS_COL; ++col_item) {
                        const int local_col = col_item / 4 * (BLOCK_X * 4) + threadIdx.x * 4 + col_item % 4;
                        c_value[row_item][col_item] += alpha * a_tile[local_p][local_row] *
                            b_tile[local_p][local_col];
                    }
                }
            }
            __syncthreads();
        }
        if (is_aligned && col0 + TILE_COL <= n) {
            #pragma unroll
            for (int row_item = 0; row_item < ITEMS_ROW; ++row_item) {
                const int row = row0 + row_item / 4 * (BLOCK_Y * 4) + threadIdx.y * 4 + row_item % 4;
                if (row < m) {
                    #pragma unroll
                    for (int col_item = 0; col_item < ITEMS_COL; col_item += 4) {
                        const int first_col = col_item * BLOCK_X + threadIdx.x * 4;
                        __align__(16) real c_vector[4];
                        #pragma unroll
                        for (int v = 0; v < 4; ++v) c_vector[v] = c_value[row_item][col_item + v];
                        *reinterpret_cast<float4*>(&c[row * n + col0 + first_col]) =
                            *reinterpret_cast<const float4*>(c_vector);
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
                    if (col < n && row < m) c[row * n + col] = c_value[row_item][col_item];
                }
            }
        }
    }(a, b, c);
}
