// C = A B for row-major matrices (m x k times k x n), one thread an element.
// mapo: --grid ceil(n/16),ceil(m/16) --block 16,16 --arg m=1024 --arg n=1024 --arg k=1024
__global__ void matmul(const float* a, const float* b, float* c, int m, int n, int k) {
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    int col = blockIdx.x * blockDim.x + threadIdx.x;
    if (row < m && col < n) {
        float sum = 0.0f;
        for (int i = 0; i < k; i++) {
            sum += a[row * k + i] * b[i * n + col];
        }
        c[row * n + col] = sum;
    }
}
