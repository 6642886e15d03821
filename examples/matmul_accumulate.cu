// C += A B, written as the loops of a CPU version: x takes the rows and the sum builds up in C.
#define AT(matrix, row, col, width) matrix[(row) * (width) + (col)]

// mapo: --grid ceil(m/16),ceil(n/16) --block 16,16 --arg m=1024 --arg n=1024 --arg k=512
__global__ void matmul_accumulate(float* a, float* b, float* c, int m, int n, int k) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    int j = blockIdx.y * blockDim.y + threadIdx.y;
    if (i < m && j < n) {
        for (int p = 0; p < k; p++) {
            AT(c, i, j, n) += AT(a, i, p, k) * AT(b, p, j, n);
        }
    }
}
