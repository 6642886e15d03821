// mapo: --grid m --block 32,32 --arg m=64
__global__ void turn(float* squares, int m) {
    __shared__ float tile[32][32], other[32][32], flat[32 * 32];
    int x = threadIdx.x, y = threadIdx.y;
    int at = (blockIdx.x * 32 + y) * 32 + x;
    tile[y][x] = squares[at];
    other[y][x] = 2 * squares[at];
    flat[y * 32 + x] = 3 * squares[at];
    __syncthreads();
    squares[at] = tile[x][y] + other[x][y] * flat[x * 32 + y];
}
