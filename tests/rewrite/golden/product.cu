typedef float real;

// mapo: --grid ceil(m/16),ceil(n/16) --block 16,16 --arg m=4096 --arg n=4096 --arg k=4096
__global__ void product(const real* a, const real* b, real* c, real alpha, real beta, int m, int n, int k) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    int col = blockIdx.y * blockDim.y + threadIdx.y;
    if (row >= m || col >= n) return;
    // What is there already is scaled first.
    c[row * n + col] *= beta;
    for (int p = 0; p < k; ++p) c[row * n + col] += alpha * a[row * k + p] * b[p * n + col];
}
