// examples/row_norms.cu with a warp to a row, and vector loads where the pointer and the pitch allow.
// mapo: --grid ceil(rows/4) --block 128
__global__ void row_norms(const float* matrix, float* norms, size_t rows, size_t cols, size_t pitch) {
    size_t row = blockIdx.x * 4 + threadIdx.x / 32;
    if (row >= rows) return;
    const float* v = matrix + row * pitch;
    size_t vectors = (size_t)matrix % 16 == 0 && pitch % 4 == 0 ? cols / 4 : 0;
    float sum = 0.0f;
    for (size_t i = threadIdx.x % 32; i < vectors; i += 32) {
        float4 q = reinterpret_cast<const float4*>(v)[i];
        sum += q.x * q.x + q.y * q.y + q.z * q.z + q.w * q.w;
    }
    for (size_t i = vectors * 4 + threadIdx.x % 32; i < cols; i += 32) sum += v[i] * v[i];
    for (int step = 16; step > 0; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
    if (threadIdx.x % 32 == 0) norms[row] = sqrtf(sum);
}
