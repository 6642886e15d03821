constexpr int RADIUS = 2;

// The original code.
static inline __device__ void blur_as_written(dim3 gridDim, dim3 blockDim, dim3 blockIdx, dim3 threadIdx,
                                              const float* image, float* blurred, int m, int n) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= n || y >= m) return;
    float sum = 0.0f;
    for (int dy = -RADIUS; dy <= RADIUS; ++dy) {
        for (int dx = -RADIUS; dx <= RADIUS; ++dx) {
            if (y + dy >= 0 && y + dy < m && x + dx >= 0 && x + dx < n) sum += image[(y + dy) * n + x + dx];
        }
    }
    blurred[y * n + x] = sum;
}

// Runs the original code under an old launch, or where a test fails. Says whether it did.
static inline __device__ bool blur_falls_back(const float* image, float* blurred, int m, int n) {
    if (blockDim.x != 32 || blockDim.y != 4 || blockDim.z != 1 || gridDim.z != 2) {
        if (blockDim.z != 1 || gridDim.z != 1 || (long long)blockDim.x * gridDim.x < n ||
            (long long)blockDim.y * gridDim.y < m) {
            __trap();
        }
        blur_as_written(gridDim, blockDim, blockIdx, threadIdx, image, blurred, m, n);
        return true;
    }
    // An index may pass its end by a tile, and must still fit an int.
    if (image != blurred && m <= 0x7ff00000 && n <= 0x7ff00000 && 2 * RADIUS + 8 >= 1 &&
        32 + 2 * RADIUS >= 1 && (long long)RADIUS * 16 * RADIUS + (long long)RADIUS * 320 + 1024 <= 49152) {
        return false;
    }
    // These threads stand in for those of the old launch.
    const dim3 grid((n + 15) / 16, (m + 15) / 16), block(16, 16);
    for (unsigned block_id = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
         block_id < grid.x * grid.y; block_id += gridDim.x * gridDim.y * gridDim.z) {
        for (unsigned thread_id = threadIdx.y * 32 + threadIdx.x; thread_id < 256; thread_id += 128) {
            blur_as_written(grid, block, dim3(block_id % grid.x, block_id / grid.x, 0),
                            dim3(thread_id % block.x, thread_id / block.x, 0), image, blurred, m, n);
        }
    }
    return true;
}

// Rewritten by Mapo, with this recipe:
//   mapo recipe 1
//   cudaize x=x:32 y=y:4
//   coarsen y 2
//   copy_to_shared image
//   unroll_to_depth 2
// Tested, with the original code to fall back on: buffers that are written overlap no others.
// The launch was: --grid ceil(n/16),ceil(m/16) --block 16,16
// mapo: --grid ceil(n/32),min(ceil(m/16),65535),2 --block 32,4 --arg m=2048 --arg n=2048
__global__ void __launch_bounds__(256)
blur(const float* image, float* blurred, int m, int n) {
    if (blur_falls_back(image, blurred, m, n)) return;

    constexpr int BLOCK_X = 32;
    constexpr int BLOCK_Y = 4;
    constexpr int TILE_Y = 8;
    constexpr int SPAN_Y = 2 * RADIUS + TILE_Y;
    constexpr int SPAN_X = BLOCK_X + 2 * RADIUS;
    constexpr int THREADS = BLOCK_X * BLOCK_Y;
    constexpr int ITEMS_Y = TILE_Y / BLOCK_Y;

    // Any other launch would give wrong numbers.
    if ((long long)gridDim.x * BLOCK_X < n) __trap();

    constexpr bool TILES_FIT = 2 * RADIUS + 8 >= 1 && 32 + 2 * RADIUS >= 1 &&
        (long long)RADIUS * 16 * RADIUS + (long long)RADIUS * 320 + 1024 <= 49152;

    __shared__ __align__(16) float image_tile[TILES_FIT ? SPAN_Y : 1][TILES_FIT ? SPAN_X : 1];

    const int thread = threadIdx.y * BLOCK_X + threadIdx.x;
    for (int y0 = (blockIdx.z * gridDim.y + blockIdx.y) * TILE_Y; y0 < m; y0 += gridDim.y * 2 * TILE_Y) {
        const int x0 = blockIdx.x * BLOCK_X;
        const int local_x = threadIdx.x;
        const int x = x0 + local_x;

        #pragma unroll
        for (int turn = 0; turn < (SPAN_Y * SPAN_X + THREADS - 1) / THREADS; ++turn) {
            const int slot = turn * THREADS + thread;
            if (slot < SPAN_Y * SPAN_X) {
                const int tile_y = slot / SPAN_X;
                const int tile_x = slot % SPAN_X;
                image_tile[tile_y][tile_x] = tile_y + y0 < m + 2 * RADIUS && tile_x + x0 < n + 2 * RADIUS &&
                    y0 + tile_y - RADIUS >= 0 && y0 + tile_y - RADIUS < m && x0 + tile_x - RADIUS >= 0 &&
                    x0 + tile_x - RADIUS < n ? image[(y0 + tile_y - RADIUS) * n + x0 + tile_x - RADIUS]
                    : 0.0f;
            }
        }
        __syncthreads();
        #pragma unroll
        for (int y_item = 0; y_item < ITEMS_Y; ++y_item) {
            const int local_y = y_item * BLOCK_Y + threadIdx.y;
            const int y = y0 + local_y;
            if (y < m && x < n) {
                float sum = 0.0f;
                #pragma unroll
                for (int dy = -RADIUS; dy <= RADIUS; ++dy) {
                    #pragma unroll
                    for (int dx = -RADIUS; dx <= RADIUS; ++dx) {
                        if (y + dy >= 0 && y + dy < m && x + dx >= 0 && x + dx < n) {
                            sum += image_tile[local_y + dy + RADIUS][local_x + dx + RADIUS];
                        }
                    }
                }
                blurred[y * n + x] = sum;
            }
        }
        __syncthreads();
    }
}
