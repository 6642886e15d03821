// The seven-point Laplacian on the inside of a volume, one thread a cell.
__device__ inline size_t cell(int x, int y, int z, int nx, int ny) {
    return ((size_t)z * ny + y) * nx + x;
}

// mapo: --grid ceil(nx/8),ceil(ny/8),ceil(nz/8) --block 8,8,8 --arg nx=256 --arg ny=256 --arg nz=256
// mapo: --arg in=[nx*ny*nz] --arg out=[nx*ny*nz]
__global__ void laplacian(const float* in, float* out, int nx, int ny, int nz) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    int z = blockIdx.z * blockDim.z + threadIdx.z;
    if (x < 1 || y < 1 || z < 1 || x >= nx - 1 || y >= ny - 1 || z >= nz - 1) return;

    out[cell(x, y, z, nx, ny)] = in[cell(x - 1, y, z, nx, ny)] + in[cell(x + 1, y, z, nx, ny)]
                               + in[cell(x, y - 1, z, nx, ny)] + in[cell(x, y + 1, z, nx, ny)]
                               + in[cell(x, y, z - 1, nx, ny)] + in[cell(x, y, z + 1, nx, ny)]
                               - 6.0f * in[cell(x, y, z, nx, ny)];
}
