// The length of each row of a matrix whose rows lie `pitch` floats apart, in a grid-stride loop.
__device__ float squared_length(const float* v, size_t n) {
    float sum = 0.0f;
    for (size_t i = 0; i < n; ++i) sum += v[i] * v[i];
    return sum;
}

// mapo: --grid 64 --block 256 --arg rows=32768 --arg cols=500 --arg pitch=512
__global__ void row_norms(const float* matrix, float* norms, size_t rows, size_t cols, size_t pitch) {
    size_t stride = (size_t)gridDim.x * blockDim.x;
    for (size_t row = blockIdx.x * blockDim.x + threadIdx.x; row < rows; row += stride) {
        norms[row] = sqrtf(squared_length(matrix + row * pitch, cols));
    }
}
