// examples/stencil_2d.cu through a shared tile with a halo.
// mapo: --grid ceil(ny/32),ceil(nx/8) --block 32,8
__global__ void heat_step(const float* u, float* next, int nx, int ny, float rate) {
    __shared__ float tile[10][34];
    for (int at = threadIdx.y * 32 + threadIdx.x; at < 340; at += 256) {
        int i = blockIdx.y * 8 + at / 34 - 1, j = blockIdx.x * 32 + at % 34 - 1;
        if (i >= 0 && i < nx && j >= 0 && j < ny) tile[at / 34][at % 34] = u[i * ny + j];
    }
    __syncthreads();
    int r = threadIdx.y + 1, c = threadIdx.x + 1, i = blockIdx.y * 8 + r - 1, j = blockIdx.x * 32 + c - 1;
    if (i < 1 || j < 1 || i >= nx - 1 || j >= ny - 1) return;
    float around = (tile[r - 1][c] + tile[r][c + 1]) + (tile[r + 1][c] + tile[r][c - 1]);
    next[i * ny + j] = (1.0f - 4.0f * rate) * tile[r][c] + rate * around;
}
