// C = alpha A A^T + beta C, where A is n x k: each thread takes the dot product of two rows.
// mapo: --grid ceil(n/32),ceil(n/8) --block 32,8 --arg n=1024 --arg k=1024 --arg alpha=1.5 --arg beta=0.5
__global__ void syrk(int n, int k, float alpha, const float* a, float beta, float* c) {
    int j = blockIdx.x * blockDim.x + threadIdx.x;
    int i = blockIdx.y * blockDim.y + threadIdx.y;
    if (i < n && j < n) {
        const float* row_i = a + i * k;
        const float* row_j = a + j * k;
        float dot = 0.0f;
        for (int p = 0; p < k; p++) {
            dot += row_i[p] * row_j[p];
        }
        c[i * n + j] = alpha * dot + beta * c[i * n + j];
    }
}
