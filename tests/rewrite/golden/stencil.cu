#define AT(i, j) ((i) * n + (j))

// mapo: --grid ceil(m/16),ceil(n/16) --block 16,16 --arg m=2048 --arg n=2048
__global__ void relax(const float* u, float* next, int m, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    int j = blockIdx.y * blockDim.y + threadIdx.y;
    if (i > 0 && i < m - 1 && j < n) {
        float left = u[AT(i, max(j - 1, 0))];
        float right = j + 1 < n ? u[AT(i, j + 1)] : 0.0f;
        next[AT(i, j)] = 0.25f * (left + right + u[AT(i - 1, j)] + u[AT(i + 1, j)]);
    }
}
