#include <cuda_fp16.h>

// The original code.
static inline __device__ void rms_norm_as_written(const half* x, const half* gain, float* y, int m, int n) {
    __shared__ float part[256];
    const half* in = x + (size_t)blockIdx.x * n;
    float* out = y + (size_t)blockIdx.x * n;
    // The squares are summed in float.
    float squares = 0.0f;
    for (int j = threadIdx.x; j < n; j += blockDim.x) squares += (float)in[j] * (float)in[j];
    part[threadIdx.x] = squares;
    for (int half_width = 128; half_width > 0; half_width /= 2) {
        __syncthreads();
        if (threadIdx.x < half_width) part[threadIdx.x] += part[threadIdx.x + half_width];
    }
    __syncthreads();
    const float scale = rsqrtf(part[0] / n);
    for (int j = threadIdx.x; j < n; j += blockDim.x) out[j] = (float)in[j] * scale * (float)gain[j];
}

// Whether the rewritten kernel is right for these arguments.
static inline __host__ __device__ bool rms_norm_applies(const half* x, const half* gain, float* y, int m,
                                                        int n) {
    // An index may pass its end by a tile, and must still fit an int.
    if (n < 0 || m > 0x7ff00000 || n > 0x7ff00000) return false;
    const size_t x_start = (size_t)x, x_end = (size_t)(x + (long long)m * n);
    const size_t y_start = (size_t)y, y_end = (size_t)(y + (long long)m * n);
    const size_t gain_start = (size_t)gain, gain_end = (size_t)(gain + n);
    return (x_end <= y_start || y_end <= x_start) && (gain_end <= y_start || y_end <= gain_start);
}

// Runs the original code under an old launch, or where a test fails. Says whether it did.
static inline __device__ bool rms_norm_falls_back(const half* x, const half* gain, float* y, int m, int n) {
    if (blockDim.x != 64 || blockDim.y != 1 || blockDim.z != 1 || gridDim.z != 2) {
        if (blockDim.x != 256 || blockDim.y != 1 || blockDim.z != 1 || gridDim.y != 1 || gridDim.z != 1 ||
            (long long)gridDim.x != m) {
            __trap();
        }
        rms_norm_as_written(x, gain, y, m, n);
        return true;
    }
    if (rms_norm_applies(x, gain, y, m, n)) return false;
    // The original's barriers do not fit this block, so what it computes runs as plain loops.
    const long long first = (long long)(blockIdx.z * gridDim.x + blockIdx.x) * 64 + threadIdx.x;
    #pragma unroll 1
    for (long long at = first; at < (long long)m; at += (long long)(gridDim.x * gridDim.z) * 64) {
        const unsigned block_x = at;
        float squares = 0.0f;
        #pragma unroll 1
        for (int j = 0; j < n; ++j) {
            squares += (float)x[(size_t)block_x * n + j] * (float)x[(size_t)block_x * n + j];
        }
        const float scale = rsqrtf(squares / n);
        #pragma unroll 1
        for (int j = 0; j < n; ++j) {
            y[(size_t)block_x * n + j] = (float)x[(size_t)block_x * n + j] * scale * (float)gain[j];
        }
    }
    return true;
}

namespace rms_norm_helpers {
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
//   cudaize y=block_x:1
//   reduce j x=64
//   keep_rows j length=1024 width=4
// Floating-point sums are added up in another order, which changes their rounding.
// Tested: buffers that are written overlap no others.
// Where a test fails, the new launch runs slower code, or traps if none is right.
// The launch was: --grid m --block 256
// mapo: --grid ceil(m/2),1,2 --block 64 --arg m=4096 --arg n=1024
__global__ void __launch_bounds__(256)
rms_norm(const half* x, const half* gain, float* y, int m, int n) {
    if (rms_norm_falls_back(x, gain, y, m, n)) return;

    using rms_norm_helpers::block_sum;
    constexpr int BLOCK_X = 64;
    constexpr int VECTORS = 4;

    // Any other launch would give wrong numbers.
    if ((long long)gridDim.x * 2 < m) __trap();

    __shared__ float squares_shared[BLOCK_X / 32];

    // The squares are summed in float.
    const unsigned block_x = blockIdx.z * gridDim.x + blockIdx.x;
    if (block_x >= m) return;
    const half* in = x + (size_t)block_x * n;
    float* out = y + (size_t)block_x * n;

    const bool is_aligned = ((size_t)x | (size_t)gain) % 8 == 0 && (size_t)y % 16 == 0 && n % 4 == 0;
    float squares = 0.0f;
    const int j_end = is_aligned && n > 0 ? min(n, VECTORS * BLOCK_X * 4) : 0;
    __align__(8) half x_row[VECTORS][4];
    #pragma unroll
    for (int kept = 0; kept < VECTORS; ++kept) {
        const int j0 = (kept * BLOCK_X + threadIdx.x) * 4;
        if (j0 < j_end) {
            *reinterpret_cast<uint2*>(x_row[kept]) = *reinterpret_cast<const uint2*>(&in[j0]);
        }
    }
    #pragma unroll
    for (int kept = 0; kept < VECTORS; ++kept) {
        const int j0 = (kept * BLOCK_X + threadIdx.x) * 4;
        if (j0 < j_end) {
            #pragma unroll
            for (int v = 0; v < 4; ++v) squares += (float)x_row[kept][v] * (float)x_row[kept][v];
        }
    }
    for (int j = j_end + (int)threadIdx.x; j < n; j += BLOCK_X) squares += (float)in[j] * (float)in[j];
    squares = block_sum(squares, squares_shared);
    const float scale = rsqrtf(squares / n);
    #pragma unroll
    for (int kept = 0; kept < VECTORS; ++kept) {
        const int j0 = (kept * BLOCK_X + threadIdx.x) * 4;
        if (j0 < j_end) {
            __align__(8) half gain_vector[4];
            *reinterpret_cast<uint2*>(gain_vector) = *reinterpret_cast<const uint2*>(&gain[j0]);
            __align__(16) float y_vector[4];
            #pragma unroll
            for (int v = 0; v < 4; ++v) y_vector[v] = (float)x_row[kept][v] * scale * (float)gain_vector[v];
            *reinterpret_cast<float4*>(&out[j0]) = *reinterpret_cast<const float4*>(y_vector);
        }
    }
    for (int j = j_end + (int)threadIdx.x; j < n; j += BLOCK_X) {
        out[j] = (float)in[j] * scale * (float)gain[j];
    }
}
