// Transposes through a tile in shared memory, so that loads and stores are both coalesced.
#define TILE 32

// Rewritten by Mapo, with this recipe:
//   mapo recipe 1
//   pad tile 1
//   fold y 4
// The launch was: --grid ceil(width/32),ceil(height/32) --block 32,32
// mapo: --grid ceil(width/32),ceil(height/32) --block 32,8 --arg width=4096 --arg height=4096
__global__ void transpose_shared(float* dst, const float* src, int width, int height) {
    constexpr int BLOCK_X = 32;
    constexpr int BLOCK_Y = 8;
    constexpr int ITEMS = 4;

    // Any other launch would give wrong numbers.
    if (blockDim.x != BLOCK_X || blockDim.y != BLOCK_Y || blockDim.z != 1 || (TILE) != 32) __trap();

    __shared__ float tile[TILE][TILE + 1];
    int x = blockIdx.x * TILE + threadIdx.x;

    #pragma unroll
    for (int item = 0; item < ITEMS; ++item) {
        const unsigned thread_y = threadIdx.y + item * BLOCK_Y;
        int y = blockIdx.y * TILE + thread_y;
        if (x < width && y < height) tile[thread_y][threadIdx.x] = src[y * width + x];
    }
    __syncthreads();

    #pragma unroll
    for (int item = 0; item < ITEMS; ++item) {
        const unsigned thread_y = threadIdx.y + item * BLOCK_Y;
        int x = blockIdx.y * TILE + threadIdx.x;
        int y = blockIdx.x * TILE + thread_y;
        if (x < height && y < width) dst[y * height + x] = tile[threadIdx.x][thread_y];
    }
}
