// One explicit step of heat diffusion on the inside of an nx x ny plate, stored as u[i][j].
#define IDX(i, j) ((i) * ny + (j))

// mapo: --grid ceil(nx/16),ceil(ny/16) --block 16,16 --arg nx=4096 --arg ny=4096 --arg rate=0.2
// mapo: --arg u=[nx*ny] --arg next=[nx*ny]
__global__ void heat_step(const float* u, float* next, int nx, int ny, float rate) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    int j = blockIdx.y * blockDim.y + threadIdx.y;
    if (i > 0 && i < nx - 1 && j > 0 && j < ny - 1) {
        float around = u[IDX(i - 1, j)] + u[IDX(i + 1, j)] + u[IDX(i, j - 1)] + u[IDX(i, j + 1)];
        next[IDX(i, j)] = u[IDX(i, j)] + rate * (around - 4.0f * u[IDX(i, j)]);
    }
}
