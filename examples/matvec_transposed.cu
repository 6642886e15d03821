// y = A^T x for a row-major matrix, one thread a column.
// mapo: --grid ceil(cols/128) --block 128 --arg rows=4096 --arg cols=4096
__global__ void matvec_transposed(const float* a, const float* x, float* y, int rows, int cols) {
    const int col = blockIdx.x * blockDim.x + threadIdx.x;
    if (col >= cols) return;

    float sum = 0.0f;
    for (int row = 0; row < rows; ++row)
        sum += a[(size_t)row * cols + col] * x[row];
    y[col] = sum;
}
