// C = alpha A B + beta C for row-major matrices (M x K times K x N).
// mapo: --grid ceil(M/32),ceil(N/32) --block 32,32
// mapo: --arg M=4096 --arg N=4096 --arg K=4096 --arg alpha=1.5 --arg beta=0.5
__global__ void sgemm(int M, int N, int K, float alpha, const float* A, const float* B, float beta,
                      float* C) {
    const int row = blockIdx.x * blockDim.x + threadIdx.x;
    const int col = blockIdx.y * blockDim.y + threadIdx.y;
    if (row >= M || col >= N) return;

    float dot = 0.0f;
    for (int k = 0; k < K; ++k) {
        dot += A[row * K + k] * B[k * N + col];
    }
    C[row * N + col] = alpha * dot + beta * C[row * N + col];
}
