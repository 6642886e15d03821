#define AT(i, j) ((i) * n + (j))

// Rewritten by Mapo, with this recipe:
//   mapo recipe 1
//   cudaize x=j:32 y=i:2
//   coarsen i 4 run=4
//   peel_edges
//   restrict
// It assumes that:
//   - The old launch covered the whole range of j and i, with one thread for each.
//   - No loop ends within one step of the largest value of its index's type.
//   - Buffers that are written do not overlap other buffers.
// The launch was: --grid ceil(m/16),ceil(n/16) --block 16,16
// mapo: --grid max(ceil((m-1)/8),1),ceil(n/32) --block 32,2 --arg m=2048 --arg n=2048
__global__ void __launch_bounds__(64)
relax(const float* __restrict__ u, float* __restrict__ next, int m, int n) {
    constexpr int BLOCK_X = 32;
    constexpr int BLOCK_Y = 2;
    constexpr int TILE_I = 8;
    constexpr int ITEMS_I = TILE_I / BLOCK_Y;

    // Any other launch would give wrong numbers.
    if (blockDim.x != BLOCK_X || blockDim.y != BLOCK_Y || blockDim.z != 1 ||
        (long long)gridDim.y * BLOCK_X < n || (long long)gridDim.x * TILE_I < m - 1) {
        __trap();
    }
    if (m - 1 <= 1) return;

    const int j0 = blockIdx.y * BLOCK_X;
    const int j = j0 + threadIdx.x;
    const int i0 = blockIdx.x * TILE_I;

    if (i0 > 0 && i0 + TILE_I < m && j0 > 0 && j0 + BLOCK_X < n) {
        #pragma unroll
        for (int i_item = 0; i_item < ITEMS_I; ++i_item) {
            const int i = i0 + threadIdx.y * 4 + i_item;
            float left = u[i * n + (j - 1)];
            float right = u[AT(i, j + 1)];
            next[AT(i, j)] = 0.25f * (left + right + u[AT(i - 1, j)] + u[AT(i + 1, j)]);
        }
    } else {
        for (int i_item = 0; i_item < ITEMS_I; ++i_item) {
            const int i = i0 + threadIdx.y * 4 + i_item;
            if (j < n && i >= 1 && i < m - 1) {
                float left = u[AT(i, max(j - 1, 0))];
                float right = j + 1 < n ? u[AT(i, j + 1)] : 0.0f;
                next[AT(i, j)] = 0.25f * (left + right + u[AT(i - 1, j)] + u[AT(i + 1, j)]);
            }
        }
    }
}
