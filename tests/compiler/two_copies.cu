// Interior blocks have their own copy of the loop; ptxas starts it with code from the other copy.
// mapo: --grid 1,1 --block 32,4 --arg width=32 --arg height=16 --arg n_atoms=400
__global__ void __launch_bounds__(128)
coulomb(const float* __restrict__ atoms, float* __restrict__ potential, int width, int height, int n_atoms,
        float spacing, float z) {
    constexpr int BLOCK_X = 32;
    constexpr int BLOCK_Y = 4;
    constexpr int TILE_J = 16;
    constexpr int ITEMS_J = TILE_J / BLOCK_Y;

    // Any other launch would give wrong numbers.
    if (blockDim.x != BLOCK_X || blockDim.y != BLOCK_Y || blockDim.z != 1 ||
        (long long)gridDim.x * BLOCK_X < width || (long long)gridDim.y * TILE_J < height) {
        __trap();
    }

    const int j0 = blockIdx.y * TILE_J;
    const int i0 = blockIdx.x * BLOCK_X;
    const int i = i0 + threadIdx.x;

    if (j0 + TILE_J <= height && i0 + BLOCK_X <= width) {
        float x = spacing * i;
        float energy[ITEMS_J] = {};
        #pragma unroll 4
        for (int a = 0; a < n_atoms; ++a) {
            #pragma unroll
            for (int j_item = 0; j_item < ITEMS_J; ++j_item) {
                const int j = j0 + j_item * BLOCK_Y + threadIdx.y;
                float y = spacing * j;
                float dx = x - atoms[4 * a];
                float dy = y - atoms[4 * a + 1];
                float dz = z - atoms[4 * a + 2];
                energy[j_item] += atoms[4 * a + 3] / sqrtf(dx * dx + dy * dy + dz * dz);
            }
        }
        #pragma unroll
        for (int j_item = 0; j_item < ITEMS_J; ++j_item) {
            const int j = j0 + j_item * BLOCK_Y + threadIdx.y;
            potential[j * width + i] = energy[j_item];
        }
    } else {
        float x = spacing * i;
        float energy[ITEMS_J] = {};
        #pragma unroll 4
        for (int a = 0; a < n_atoms; ++a) {
            #pragma unroll
            for (int j_item = 0; j_item < ITEMS_J; ++j_item) {
                const int j = j0 + j_item * BLOCK_Y + threadIdx.y;
                float y = spacing * j;
                float dx = x - atoms[4 * a];
                float dy = y - atoms[4 * a + 1];
                float dz = z - atoms[4 * a + 2];
                energy[j_item] += atoms[4 * a + 3] / sqrtf(dx * dx + dy * dy + dz * dz);
            }
        }
        #pragma unroll
        for (int j_item = 0; j_item < ITEMS_J; ++j_item) {
            const int j = j0 + j_item * BLOCK_Y + threadIdx.y;
            if (j < height && i < width) potential[j * width + i] = energy[j_item];
        }
    }
}
