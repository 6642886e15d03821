// One explicit step of heat diffusion on the inside of an nx x ny plate, stored as u[i][j].
#define IDX(i, j) ((i) * ny + (j))

// The original code.
static inline __device__ void heat_step_as_written(dim3 gridDim, dim3 blockDim, dim3 blockIdx,
                                                   dim3 threadIdx, const float* u, float* next, int nx,
                                                   int ny, float rate) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    int j = blockIdx.y * blockDim.y + threadIdx.y;
    if (i > 0 && i < nx - 1 && j > 0 && j < ny - 1) {
        float around = u[IDX(i - 1, j)] + u[IDX(i + 1, j)] + u[IDX(i, j - 1)] + u[IDX(i, j + 1)];
        next[IDX(i, j)] = u[IDX(i, j)] + rate * (around - 4.0f * u[IDX(i, j)]);
    }
}

// Whether the rewritten kernel is right for these arguments.
static inline __host__ __device__ bool heat_step_applies(const float* u, float* next, int nx, int ny) {
    // An index may pass its end by a tile, and must still fit an int.
    if (ny < 1 || ny > 0x7ff00000 || nx > 0x7ff00000) return false;
    const size_t u_start = (size_t)u, u_end = (size_t)(u + ((long long)nx * ny - 1));
    const size_t next_start = (size_t)next, next_end = (size_t)(next + ((long long)nx * ny - ny - 1));
    return u_end <= next_start || next_end <= u_start;
}

// Whether this launch of the original does just the work that the rewritten kernel does.
static inline __host__ __device__ bool heat_step_covers(dim3 gridDim, dim3 blockDim, int nx, int ny) {
    return blockDim.z == 1 && gridDim.z == 1 && (long long)blockDim.x * gridDim.x >= nx - 1 &&
           (long long)blockDim.y * gridDim.y >= ny - 1;
}

// Runs the original code under an old launch, or where a test fails. Says whether it did.
static inline __device__ bool heat_step_falls_back(const float* u, float* next, int nx, int ny, float rate) {
    if (blockDim.x != 32 || blockDim.y != 4 || blockDim.z != 1 || gridDim.z != 2) {
        if (!heat_step_covers(gridDim, blockDim, nx, ny)) __trap();
        heat_step_as_written(gridDim, blockDim, blockIdx, threadIdx, u, next, nx, ny, rate);
        return true;
    }
    if (heat_step_applies(u, next, nx, ny)) return false;
    // These threads stand in for those of the old launch.
    const dim3 grid((nx + 15) / 16, (ny + 15) / 16), block(16, 16);
    for (unsigned block_id = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
         block_id < grid.x * grid.y; block_id += gridDim.x * gridDim.y * gridDim.z) {
        for (unsigned thread_id = threadIdx.y * 32 + threadIdx.x; thread_id < 256; thread_id += 128) {
            heat_step_as_written(grid, block, dim3(block_id % grid.x, block_id / grid.x, 0),
                                 dim3(thread_id % block.x, thread_id / block.x, 0), u, next, nx, ny, rate);
        }
    }
    return true;
}

// Rewritten by Mapo, with this recipe:
//   mapo recipe 1
//   cudaize x=j:32 y=i:4
//   coarsen i 8 run=8
//   peel_edges
//   restrict
// Tested, with the original code to fall back on: buffers that are written overlap no others.
// The launch was: --grid ceil(nx/16),ceil(ny/16) --block 16,16
// mapo: --kernel heat_step --grid max(ceil((nx-1)/32),1),max(ceil((ny-1)/64),1),2 --block 32,4
// mapo: --arg nx=4096 --arg ny=4096 --arg rate=0.2 --arg u=[nx*ny] --arg next=[nx*ny]
// mapo: --if 'nx < 64 or ny < 64' --kernel heat_step_original --grid ceil(nx/16),ceil(ny/16) --block 16,16
__global__ void __launch_bounds__(256)
heat_step(const float* u, float* next, int nx, int ny, float rate) {
    if (heat_step_falls_back(u, next, nx, ny, rate)) return;

    constexpr int BLOCK_X = 32;
    constexpr int BLOCK_Y = 4;
    constexpr int TILE_I = 32;
    constexpr int ITEMS_I = TILE_I / BLOCK_Y;

    // Any other launch would give wrong numbers.
    if ((long long)gridDim.y * 2 * BLOCK_X < ny - 1 || (long long)gridDim.x * TILE_I < nx - 1) __trap();
    if (ny <= 2 || nx <= 2) return;

    [&](const float* __restrict__ u, float* __restrict__ next) {
        const int j0 = (blockIdx.z * gridDim.y + blockIdx.y) * BLOCK_X;
        const int j = j0 + threadIdx.x;
        const int i0 = blockIdx.x * TILE_I;

        if (j0 > 0 && j0 + BLOCK_X < ny && i0 > 0 && i0 + TILE_I < nx) {
            #pragma unroll
            for (int i_item = 0; i_item < ITEMS_I; ++i_item) {
                const int i = i0 + threadIdx.y * 8 + i_item;
                float around = __ldg(&u[IDX(i - 1, j)]) + __ldg(&u[IDX(i + 1, j)]) + __ldg(&u[IDX(i, j - 1)]) +
                               __ldg(&u[IDX(i, j + 1)]);
                next[IDX(i, j)] = __ldg(&u[IDX(i, j)]) + rate * (around - 4.0f * __ldg(&u[IDX(i, j)]));
            }
        } else {
            for (int i_item = 0; i_item < ITEMS_I; ++i_item) {
                const int i = i0 + threadIdx.y * 8 + i_item;
                if (j >= 1 && j < ny - 1 && i >= 1 && i < nx - 1) {
                    float around = __ldg(&u[IDX(i - 1, j)]) + __ldg(&u[IDX(i + 1, j)]) +
                                   __ldg(&u[IDX(i, j - 1)]) + __ldg(&u[IDX(i, j + 1)]);
                    next[IDX(i, j)] = __ldg(&u[IDX(i, j)]) + rate * (around - 4.0f * __ldg(&u[IDX(i, j)]));
                }
            }
        }
    }(u, next);
}

__global__ void heat_step_original(const float* u, float* next, int nx, int ny, float rate) {
    heat_step_as_written(gridDim, blockDim, blockIdx, threadIdx, u, next, nx, ny, rate);
}

#ifndef __CUDACC_RTC__
// Takes the original's launch, and runs the rewritten kernel wherever that is right and faster.
void heat_step_launch(dim3 grid, dim3 block, size_t shared, cudaStream_t stream, const float* u,
                      float* next, int nx, int ny, float rate) {
    if (heat_step_covers(grid, block, nx, ny) && heat_step_applies(u, next, nx, ny) && nx >= 64 && ny >= 64) {
        const dim3 new_grid((nx - 1 + 31) / 32, (ny - 1 + 63) / 64, 2);
        heat_step<<<new_grid, dim3(32, 4), 0, stream>>>(u, next, nx, ny, rate);
    } else {
        heat_step_original<<<grid, block, shared, stream>>>(u, next, nx, ny, rate);
    }
}
#endif
