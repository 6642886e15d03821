// The seven-point Laplacian on the inside of a volume, one thread a cell.
__device__ inline size_t cell(int x, int y, int z, int nx, int ny) {
    return ((size_t)z * ny + y) * nx + x;
}

// The original code.
static inline __device__ void laplacian_as_written(dim3 gridDim, dim3 blockDim, dim3 blockIdx,
                                                   dim3 threadIdx, const float* in, float* out, int nx,
                                                   int ny, int nz) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    int z = blockIdx.z * blockDim.z + threadIdx.z;
    if (x < 1 || y < 1 || z < 1 || x >= nx - 1 || y >= ny - 1 || z >= nz - 1) return;

    out[cell(x, y, z, nx, ny)] = in[cell(x - 1, y, z, nx, ny)] + in[cell(x + 1, y, z, nx, ny)]
                               + in[cell(x, y - 1, z, nx, ny)] + in[cell(x, y + 1, z, nx, ny)]
                               + in[cell(x, y, z - 1, nx, ny)] + in[cell(x, y, z + 1, nx, ny)]
                               - 6.0f * in[cell(x, y, z, nx, ny)];
}

// Whether the rewritten kernel is right for these arguments.
static inline __host__ __device__ bool laplacian_applies(const float* in, float* out, int nx, int ny,
                                                         int nz) {
    // An index may pass its end by a tile, and must still fit an int.
    if (nx < 1 || ny < 1 || nz > 0x7ff00000 || ny > 0x7ff00000 || nx > 0x7ff00000) return false;
    const size_t in_start = (size_t)in, in_end = (size_t)(in + ((long long)nx * ny * nz - nx - 1));
    const size_t out_start = (size_t)out;
    const size_t out_end = (size_t)(out + ((long long)nx * ny * nz - (long long)nx * ny - nx - 1));
    return in_end <= out_start || out_end <= in_start;
}

// Whether this launch of the original does just the work that the rewritten kernel does.
static inline __host__ __device__ bool laplacian_covers(dim3 gridDim, dim3 blockDim, int nx, int ny, int nz) {
    return (long long)blockDim.x * gridDim.x >= nx - 1 && (long long)blockDim.y * gridDim.y >= ny - 1 &&
           (long long)blockDim.z * gridDim.z >= nz - 1;
}

// Runs the original code under an old launch, or where a test fails. Says whether it did.
static inline __device__ bool laplacian_falls_back(const float* in, float* out, int nx, int ny, int nz) {
    // A byte of dynamic shared memory marks the new launch.
    unsigned dynamic_bytes;
    asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(dynamic_bytes));
    if (dynamic_bytes != 1 || blockDim.x != 32 || blockDim.y != 4 || blockDim.z != 1) {
        if (!laplacian_covers(gridDim, blockDim, nx, ny, nz)) __trap();
        laplacian_as_written(gridDim, blockDim, blockIdx, threadIdx, in, out, nx, ny, nz);
        return true;
    }
    if (laplacian_applies(in, out, nx, ny, nz)) return false;
    // These threads stand in for those of the old launch.
    const dim3 grid((nx + 7) / 8, (ny + 7) / 8, (nz + 7) / 8), block(8, 8, 8);
    for (unsigned block_id = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
         block_id < grid.x * grid.y * grid.z; block_id += gridDim.x * gridDim.y * gridDim.z) {
        for (unsigned thread_id = threadIdx.y * 32 + threadIdx.x; thread_id < 512; thread_id += 128) {
            laplacian_as_written(
                grid, block,
                dim3(block_id % grid.x, block_id / grid.x % grid.y, block_id / grid.x / grid.y),
                dim3(thread_id % block.x, thread_id / block.x % block.y, thread_id / block.x / block.y), in,
                out, nx, ny, nz);
        }
    }
    return true;
}

// Rewritten by Mapo, with this recipe:
//   mapo recipe 1
//   cudaize x=x:32 y=y:4 z=z:1
//   coarsen z 8 run=8
//   peel_edges
//   restrict
// Tested, with the original code to fall back on: buffers that are written overlap no others.
// The launch was: --grid ceil(nx/8),ceil(ny/8),ceil(nz/8) --block 8,8,8
// mapo: --kernel laplacian
// mapo: --grid max(ceil((nx-1)/32),1),min(max(ceil((ny-1)/4),1),65535),max(ceil((nz-1)/8),1)
// mapo: --block 32,4 --shared 1 --arg nx=256 --arg ny=256 --arg nz=256 --arg in=[nx*ny*nz]
// mapo: --arg out=[nx*ny*nz]
// mapo: --if 'nx < 32' --kernel laplacian_original --grid ceil(nx/8),ceil(ny/8),ceil(nz/8) --block 8,8,8
__global__ void __launch_bounds__(512)
laplacian(const float* in, float* out, int nx, int ny, int nz) {
    if (laplacian_falls_back(in, out, nx, ny, nz)) return;

    constexpr int BLOCK_X = 32;
    constexpr int BLOCK_Y = 4;
    constexpr int TILE_Z = 8;

    // Any other launch would give wrong numbers.
    if ((long long)gridDim.x * BLOCK_X < nx - 1 || (long long)gridDim.z * TILE_Z < nz - 1) __trap();
    if (nx <= 2 || ny <= 2 || nz <= 2) return;

    [&](const float* __restrict__ in, float* __restrict__ out) {
        for (int y0 = blockIdx.y * BLOCK_Y; y0 < ny - 1; y0 += gridDim.y * BLOCK_Y) {
            const int y = y0 + threadIdx.y;
            const int z0 = blockIdx.z * TILE_Z;
            const int x0 = blockIdx.x * BLOCK_X;
            const int x = x0 + threadIdx.x;

            if (z0 > 0 && z0 + TILE_Z < nz && y0 > 0 && y0 + BLOCK_Y < ny && x0 > 0 && x0 + BLOCK_X < nx) {
                #pragma unroll
                for (int z_item = 0; z_item < TILE_Z; ++z_item) {
                    const int z = z0 + z_item;
                    out[cell(x, y, z, nx, ny)] = __ldg(&in[cell(x - 1, y, z, nx, ny)]) +
                        __ldg(&in[cell(x + 1, y, z, nx, ny)]) + __ldg(&in[cell(x, y - 1, z, nx, ny)]) +
                        __ldg(&in[cell(x, y + 1, z, nx, ny)]) + __ldg(&in[cell(x, y, z - 1, nx, ny)]) +
                        __ldg(&in[cell(x, y, z + 1, nx, ny)]) - 6.0f * __ldg(&in[cell(x, y, z, nx, ny)]);
                }
            } else {
                for (int z_item = 0; z_item < TILE_Z; ++z_item) {
                    const int z = z0 + z_item;
                    if (z >= 1 && z < nz - 1 && y >= 1 && y < ny - 1 && x >= 1 && x < nx - 1) {
                        out[cell(x, y, z, nx, ny)] = __ldg(&in[cell(x - 1, y, z, nx, ny)]) +
                            __ldg(&in[cell(x + 1, y, z, nx, ny)]) + __ldg(&in[cell(x, y - 1, z, nx, ny)]) +
                            __ldg(&in[cell(x, y + 1, z, nx, ny)]) + __ldg(&in[cell(x, y, z - 1, nx, ny)]) +
                            __ldg(&in[cell(x, y, z + 1, nx, ny)]) - 6.0f * __ldg(&in[cell(x, y, z, nx, ny)]);
                    }
                }
            }
        }
    }(in, out);
}

__global__ void laplacian_original(const float* in, float* out, int nx, int ny, int nz) {
    laplacian_as_written(gridDim, blockDim, blockIdx, threadIdx, in, out, nx, ny, nz);
}

#ifndef __CUDACC_RTC__
// Takes the original's launch, and runs the rewritten kernel wherever that is right and faster.
void laplacian_launch(dim3 grid, dim3 block, size_t shared, cudaStream_t stream, const float* in,
                      float* out, int nx, int ny, int nz) {
    if (laplacian_covers(grid, block, nx, ny, nz) && laplacian_applies(in, out, nx, ny, nz) && ny > 2 &&
        nz > 2 && nx >= 32) {
        const long long tiles_y = (ny - 1 + 3) / 4;
        const dim3 new_grid((nx - 1 + 31) / 32, tiles_y < 65535 ? tiles_y : 65535, (nz - 1 + 7) / 8);
        laplacian<<<new_grid, dim3(32, 4), 1, stream>>>(in, out, nx, ny, nz);
    } else {
        laplacian_original<<<grid, block, shared, stream>>>(in, out, nx, ny, nz);
    }
}
#endif
