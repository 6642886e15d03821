// examples/sgemm.cu with shared tiles, 4 x 4 results a thread, and vector loads where they are possible.
constexpr int TILE = 64, DEPTH = 16;

__device__ float4 load4(const float* matrix, int row, int col, int rows, int cols, bool is_aligned) {
    const float* at = matrix + (size_t)row * cols + col;
    if (is_aligned && row < rows && col + 3 < cols) return *reinterpret_cast<const float4*>(at);
    float4 v = {0, 0, 0, 0};
    if (row < rows && col < cols) v.x = at[0];
    if (row < rows && col + 1 < cols) v.y = at[1];
    if (row < rows && col + 2 < cols) v.z = at[2];
    if (row < rows && col + 3 < cols) v.w = at[3];
    return v;
}

// mapo: --grid ceil(N/64),ceil(M/64) --block 256
__global__ void sgemm(int M, int N, int K, float alpha, const float* A, const float* B, float beta, float* C) {
    if (blockDim.x != 256) __trap();
    __shared__ __align__(16) float left[TILE][DEPTH], right[DEPTH][TILE];
    const bool a_aligned = (size_t)A % 16 == 0 && K % 4 == 0;
    const bool b_aligned = (size_t)B % 16 == 0 && N % 4 == 0;
    const int t = threadIdx.x, top = blockIdx.y * TILE, first = blockIdx.x * TILE;
    float dot[4][4] = {};
    for (int base = 0; base < K; base += DEPTH) {
        *(float4*)&left[t / 4][t % 4 * 4] = load4(A, top + t / 4, base + t % 4 * 4, M, K, a_aligned);
        *(float4*)&right[t / 16][t % 16 * 4] = load4(B, base + t / 16, first + t % 16 * 4, K, N, b_aligned);
        __syncthreads();  // filled
        for (int k = DEPTH - 1; k >= 0; --k)
            for (int i = 0; i < 4; ++i)
                for (int j = 0; j < 4; ++j) dot[i][j] += left[t / 16 * 4 + i][k] * right[k][t % 16 * 4 + j];
        __syncthreads();  // used
    }
    for (int i = 0; i < 4; ++i)
        for (int j = 0; j < 4; ++j) {
            int row = top + t / 16 * 4 + i, col = first + t % 16 * 4 + j;
            if (row < M && col < N) C[row * N + col] = alpha * dot[i][j] + beta * C[row * N + col];
        }
}
