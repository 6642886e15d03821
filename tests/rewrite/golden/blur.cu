constexpr int RADIUS = 2;

// mapo: --grid ceil(n/16),ceil(m/16) --block 16,16 --arg m=2048 --arg n=2048
__global__ void blur(const float* image, float* blurred, int m, int n) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= n || y >= m) return;
    float sum = 0.0f;
    for (int dy = -RADIUS; dy <= RADIUS; ++dy) {
        for (int dx = -RADIUS; dx <= RADIUS; ++dx) {
            if (y + dy >= 0 && y + dy < m && x + dx >= 0 && x + dx < n) sum += image[(y + dy) * n + x + dx];
        }
    }
    blurred[y * n + x] = sum;
}
