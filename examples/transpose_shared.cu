// Transposes through a tile in shared memory, so that loads and stores are both coalesced.
#define TILE 32

// mapo: --grid ceil(width/32),ceil(height/32) --block 32,32 --arg width=4096 --arg height=4096
__global__ void transpose_shared(float* dst, const float* src, int width, int height) {
    __shared__ float tile[TILE][TILE];

    int x = blockIdx.x * TILE + threadIdx.x;
    int y = blockIdx.y * TILE + threadIdx.y;
    if (x < width && y < height)
        tile[threadIdx.y][threadIdx.x] = src[y * width + x];
    __syncthreads();

    x = blockIdx.y * TILE + threadIdx.x;
    y = blockIdx.x * TILE + threadIdx.y;
    if (x < height && y < width)
        dst[y * height + x] = tile[threadIdx.x][threadIdx.y];
}
