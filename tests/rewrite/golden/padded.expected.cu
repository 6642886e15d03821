// Rewritten by Mapo, with this recipe:
//   mapo recipe 1
//   pad tile 1
//   swizzle other
//   pad flat 1 every=32
// The launch was: --grid m --block 32,32
// mapo: --grid m --block 32,32 --arg m=64
__global__ void turn(float* squares, int m) {
    __shared__ float tile[32][33];
    __shared__ float other[32][32];
    __shared__ float flat[32 * 32 + 32 * 32 / 32];
    int x = threadIdx.x;
    int y = threadIdx.y;
    int at = (blockIdx.x * 32 + y) * 32 + x;
    tile[y][x] = squares[at];
    other[y][x ^ (y % 32)] = 2 * squares[at];
    flat[y * 32 + x + (y * 32 + x) / 32] = 3 * squares[at];
    __syncthreads();
    squares[at] = tile[x][y] + other[x][y ^ (x % 32)] * flat[x * 32 + y + (x * 32 + y) / 32];
}
