// The original code.
static inline __device__ void matvec_as_written(const float* a, const float* x, float* y, int m, int n) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row < m) {
        float sum = 0.0f;
        for (int col = 0; col < n; ++col) sum += a[row * n + col] * x[col];
        y[row] = sum;
    }
}

// Whether the rewritten kernel is right for these arguments.
static inline __host__ __device__ bool matvec_applies(const float* a, const float* x, float* y, int m,
                                                      int n) {
    // An index may pass its end by a tile, and must still fit an int.
    if (m > 0x7ff00000 || n > 0x7ff00000) return false;
    const size_t x_start = (size_t)x, x_end = (size_t)(x + n);
    const size_t y_start = (size_t)y, y_end = (size_t)(y + m);
    return a != y && (x_end <= y_start || y_end <= x_start);
}

namespace matvec_helpers {
static inline __device__ float warp_sum(float value) {
    #pragma unroll
    for (int offset = 1; offset < 32; offset *= 2) value += __shfl_xor_sync(0xffffffff, value, offset);
    return value;
}

template <int WARPS>
static inline __device__ float block_sum(float value, float (&parts)[WARPS]) {
    value = warp_sum(value);
    if (threadIdx.x % 32 == 0) parts[threadIdx.x / 32] = value;
    __syncthreads();
    value = parts[0];
    #pragma unroll
    for (int warp = 1; warp < WARPS; ++warp) value += parts[warp];
    return value;
}
}  // namespace

// Rewritten by Mapo, with this recipe:
//   mapo recipe 1
//   cudaize y=row:1
//   reduce col x=64
//   vectorize col 4
//   copy_to_texture x
// Floating-point sums are added up in another order, which changes their rounding.
// Tested, with the original code to fall back on: buffers that are written overlap no others.
// The launch was: --grid ceil(m/128) --block 128
// mapo: --grid m --block 64 --arg m=4096 --arg n=4096
__global__ void __launch_bounds__(256)
matvec(const float* a, const float* x, float* y, int m, int n) {
    using matvec_helpers::block_sum;
    constexpr int BLOCK_X = 64;

    if (blockDim.x != BLOCK_X || blockDim.y != 1 || blockDim.z != 1 || (long long)gridDim.x < m ||
        !matvec_applies(a, x, y, m, n)) {
        if (blockDim.y != 1 || blockDim.z != 1 || gridDim.y != 1 || gridDim.z != 1 ||
            (long long)blockDim.x * gridDim.x < m) {
            __trap();
        }
        matvec_as_written(a, x, y, m, n);
        return;
    }

    __shared__ float sum_shared[BLOCK_X / 32];

    const int row = blockIdx.x;
    if (row >= m) return;

    const bool is_aligned = ((size_t)a | (size_t)x) % 16 == 0 && n % 4 == 0;
    float sum = 0.0f;
    const int col_end = is_aligned ? n : 0;
    for (int col0 = threadIdx.x * 4; col0 < col_end; col0 += 4 * BLOCK_X) {
        __align__(16) float a_vector[4];
        *reinterpret_cast<float4*>(a_vector) = *reinterpret_cast<const float4*>(&a[row * n + col0]);
        __align__(16) float x_vector[4];
        *reinterpret_cast<float4*>(x_vector) = __ldg(reinterpret_cast<const float4*>(&x[col0]));
        #pragma unroll
        for (int v = 0; v < 4; ++v) sum += a_vector[v] * x_vector[v];
    }
    for (int col = col_end + (int)threadIdx.x; col < n; col += BLOCK_X) {
        sum += a[row * n + col] * __ldg(&x[col]);
    }
    sum = block_sum(sum, sum_shared);
    if (threadIdx.x == 0) y[row] = sum;
}
