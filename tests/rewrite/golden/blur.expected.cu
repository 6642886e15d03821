constexpr int RADIUS = 2;

// Rewritten by Mapo, with this recipe:
//   mapo recipe 1
//   cudaize x=x:32 y=y:4
//   coarsen y 2
//   copy_to_shared image
//   unroll_to_depth 2
// It assumes that:
//   - The old launch covered the whole range of y and x, with one thread for each.
//   - No loop ends within one step of the largest value of its index's type.
//   - Buffers that are written do not overlap other buffers.
// The launch was: --grid ceil(n/16),ceil(m/16) --block 16,16
// mapo: --grid ceil(n/32),min(ceil(m/8),65535) --block 32,4 --arg m=2048 --arg n=2048
__global__ void __launch_bounds__(128)
blur(const float* image, float* blurred, int m, int n) {
    constexpr int BLOCK_X = 32;
    constexpr int BLOCK_Y = 4;
    constexpr int TILE_Y = 8;
    constexpr int SPAN_Y = 2 * RADIUS + TILE_Y;
    constexpr int SPAN_X = BLOCK_X + 2 * RADIUS;
    constexpr int THREADS = BLOCK_X * BLOCK_Y;
    constexpr int ITEMS_Y = TILE_Y / BLOCK_Y;

    // Any other launch would give wrong numbers.
    if (blockDim.x != BLOCK_X || blockDim.y != BLOCK_Y || blockDim.z != 1 ||
        (long long)gridDim.x * BLOCK_X < n) {
        __trap();
    }

    __shared__ __align__(16) float image_tile[SPAN_Y][SPAN_X];

    const int thread = threadIdx.y * BLOCK_X + threadIdx.x;
    for (int y0 = blockIdx.y * TILE_Y; y0 < m; y0 += gridDim.y * TILE_Y) {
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
