// Kernels whose blocks differ from one another, for analysis_sampling.py.

// mapo: --grid ceil(n/32),ceil(n/8) --block 32,8 --arg n=1203 --arg depth=75
__global__ void ragged_matmul(const float* a, const float* b, float* c, int n, int depth) {
    int col = blockIdx.x * 32 + threadIdx.x, row = blockIdx.y * 8 + threadIdx.y;
    if (row >= n || col >= n) return;
    float sum = 0;
    for (int k = 0; k < depth; ++k) sum += a[row * depth + k] * b[k * n + col];
    c[row * n + col] = sum;
}

// mapo: --grid ceil(n/128),n --block 128 --arg n=3001
__global__ void odd_pitch_stencil(const float* in, float* out, int n) {
    int x = blockIdx.x * 128 + threadIdx.x, y = blockIdx.y, i = y * n + x;
    if (x > 0 && y > 0 && x < n - 1 && y < n - 1) out[i] = in[i - 1] + in[i + 1] + in[i - n] + in[i + n];
}

// mapo: --grid n/32,n/4,n/2 --block 32,4,2 --arg n=224
__global__ void stencil_3d(const float* in, float* out, int n) {
    int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 4 + threadIdx.y, z = blockIdx.z * 2 + threadIdx.z;
    int i = (z * n + y) * n + x;
    if (min(x, min(y, z)) > 0 && max(x, max(y, z)) < n - 1)
        out[i] = in[i - 1] + in[i + 1] + in[i - n] + in[i + n] + in[i - n * n] + in[i + n * n];
}

// mapo: --grid n/16,n/16 --block 16,16 --arg n=3072
__global__ void column_copy(const float* in, float* out, int n) {
    int i = (blockIdx.x * 16 + threadIdx.x) * n + blockIdx.y * 16 + threadIdx.y;
    out[i] = in[i];
}

// mapo: --grid n/32,n/8 --block 32,8 --arg n=1280 --arg depth=64
__global__ void triangular_guard(const float* a, const float* b, float* c, int n, int depth) {
    int col = blockIdx.x * 32 + threadIdx.x, row = blockIdx.y * 8 + threadIdx.y;
    if (col > row) return;
    float sum = 0;
    for (int k = 0; k < depth; ++k) sum += a[row * depth + k] * b[k * n + col];
    c[row * n + col] += sum;
}

// mapo: --grid cols/32,n/8 --block 32,8 --arg n=512 --arg cols=1024
__global__ void triangular_loop(const float* a, const float* b, float* c, int n, int cols) {
    int col = blockIdx.x * 32 + threadIdx.x, row = blockIdx.y * 8 + threadIdx.y;
    float sum = 0;
    for (int k = 0; k <= row; ++k) sum += a[row * n + k] * b[k * cols + col];
    c[row * cols + col] = sum;
}

// mapo: --grid 1000 --block 256 --arg n=10000019
__global__ void grid_stride(const float* in, float* out, int n) {
    for (int i = blockIdx.x * 256 + threadIdx.x; i < n; i += gridDim.x * 256) out[i] = 2 * in[i];
}

// mapo: --grid 2048 --block 256 --arg n=4096
__global__ void two_passes(const float* in, float* out, int n) {
    const float* row = in + blockIdx.x * n;
    float sum = 0;
    for (int i = threadIdx.x; i < n; i += 256) sum += row[i];
    __syncthreads();
    for (int i = threadIdx.x; i < n; i += 256) out[blockIdx.x * n + i] = row[n - 1 - i] / sum;
}

// mapo: --grid ceil(n*n/256) --block 256 --arg n=2500
__global__ void flat_transpose(const float* in, float* out, int n) {
    int i = blockIdx.x * 256 + threadIdx.x;
    if (i < n * n) out[i] = in[i % n * n + i / n];
}

// mapo: --grid (n/32)*(n/8) --block 32,8 --arg n=1536 --arg depth=64
__global__ void flat_grid_matmul(const float* a, const float* b, float* c, int n, int depth) {
    int col = blockIdx.x % (n / 32) * 32 + threadIdx.x, row = blockIdx.x / (n / 32) * 8 + threadIdx.y;
    float sum = 0;
    for (int k = 0; k < depth; ++k) sum += a[row * depth + k] * b[k * n + col];
    c[row * n + col] = sum;
}

// mapo: --grid n/256 --block 256 --arg n=4194304 --arg index=[n]:randint(0,n)
__global__ void random_gather(const int* index, const float* in, float* out, int n) {
    int i = blockIdx.x * 256 + threadIdx.x;
    out[i] = in[index[i]];
}
