// mapo: --grid ceil(m/128) --block 128 --arg m=4096 --arg n=4096
__global__ void matvec(const float* a, const float* x, float* y, int m, int n) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row < m) {
        float sum = 0.0f;
        for (int col = 0; col < n; ++col) sum += a[row * n + col] * x[col];
        y[row] = sum;
    }
}
