// y = A x for a row-major matrix, one thread a row.
// mapo: --grid ceil(rows/256) --block 256 --arg rows=4096 --arg cols=4096
__global__ void matvec(const float* a, const float* x, float* y, int rows, int cols) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row < rows) {
        float sum = 0.0f;
        for (int col = 0; col < cols; col++) {
            sum += a[row * cols + col] * x[col];
        }
        y[row] = sum;
    }
}
