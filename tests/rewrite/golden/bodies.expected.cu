struct Star {
    float x, mass, speed;
};

// Rewritten by Mapo, with this recipe:
//   mapo recipe 1
//   copy_to_registers stars
//   cudaize x=i:32
//   coarsen i 2
//   tile_by_index j=64
//   copy_to_shared stars
//   unroll j 8
// The launch was: --grid ceil(n/256) --block 256
// mapo: --grid ceil(n/128),1,2 --block 32 --arg n=16384
__global__ void __launch_bounds__(256)
attract(Star* stars, float dt, int n) {
    constexpr int BLOCK_X = 32;
    constexpr int TILE_I = 64;
    constexpr int TILE_J = 64;
    constexpr int ITEMS_I = TILE_I / BLOCK_X;

    // Any other launch would give wrong numbers.
    if (blockDim.x != BLOCK_X || blockDim.y != 1 || blockDim.z != 1 || gridDim.z != 2 ||
        (long long)gridDim.x * 2 * TILE_I < n || n > 0x7ff00000) {
        __trap();
    }

    __shared__ __align__(16) float stars_x_tile[TILE_J];
    __shared__ __align__(16) float stars_mass_tile[TILE_J];

    const int thread = threadIdx.x;
    const int i0 = (blockIdx.z * gridDim.x + blockIdx.x) * TILE_I;

    float force[ITEMS_I] = {};
    float stars_x[ITEMS_I] = {};
    #pragma unroll
    for (int i_item = 0; i_item < ITEMS_I; ++i_item) {
        const int i = i0 + i_item * BLOCK_X + threadIdx.x;
        if (i < n) stars_x[i_item] = stars[i].x;
    }
    for (int j0 = 0; j0 < n; j0 += TILE_J) {
        #pragma unroll
        for (int turn = 0; turn < TILE_J / BLOCK_X; ++turn) {
            const int slot = turn * BLOCK_X + thread;
            const int tile_j = slot;
            stars_x_tile[tile_j] = j0 + tile_j < n ? stars[j0 + tile_j].x : 0.0f;
        }
        #pragma unroll
        for (int turn = 0; turn < TILE_J / BLOCK_X; ++turn) {
            const int slot = turn * BLOCK_X + thread;
            const int tile_j = slot;
            stars_mass_tile[tile_j] = j0 + tile_j < n ? stars[j0 + tile_j].mass : 0.0f;
        }
        __syncthreads();
        #pragma unroll 8
        for (int local_j = 0; local_j < min(TILE_J, n - j0); ++local_j) {
            #pragma unroll
            for (int i_item = 0; i_item < ITEMS_I; ++i_item) {
                float gap = stars_x_tile[local_j] - stars_x[i_item];
                force[i_item] += stars_mass_tile[local_j] * gap * rsqrtf(gap * gap + 0.01f);
            }
        }
        __syncthreads();
    }
    #pragma unroll
    for (int i_item = 0; i_item < ITEMS_I; ++i_item) {
        const int i = i0 + i_item * BLOCK_X + threadIdx.x;
        if (i < n) stars[i].speed += dt * force[i_item];
    }
}
