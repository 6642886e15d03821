// Normalizes each token's features to zero mean and unit variance, then scales and shifts them.
// The original code.
static inline __device__ void layer_norm_as_written(dim3 gridDim, dim3 blockDim, dim3 blockIdx,
                                                    dim3 threadIdx, float* y, const float* x,
                                                    const float* gamma, const float* beta, int tokens,
                                                    int features, float eps) {
    int t = blockIdx.x * blockDim.x + threadIdx.x;
    if (t < tokens) {
        float mean = 0.0f;
        for (int f = 0; f < features; f++) {
            mean += x[t * features + f];
        }
        mean /= features;

        float variance = 0.0f;
        for (int f = 0; f < features; f++) {
            float d = x[t * features + f] - mean;
            variance += d * d;
        }
        float scale = rsqrtf(variance / features + eps);

        for (int f = 0; f < features; f++) {
            y[t * features + f] = (x[t * features + f] - mean) * scale * gamma[f] + beta[f];
        }
    }
}

// Whether the rewritten kernel is right for these arguments.
static inline __host__ __device__ bool layer_norm_applies(float* y, const float* x, const float* gamma,
                                                          const float* beta, int tokens, int features) {
    // An index may pass its end by a tile, and must still fit an int.
    if (features < 0 || tokens > 0x7ff00000 || features > 0x7ff00000) return false;
    const size_t y_start = (size_t)y, y_end = (size_t)(y + (long long)features * tokens);
    const size_t x_start = (size_t)x, x_end = (size_t)(x + (long long)features * tokens);
    const size_t gamma_start = (size_t)gamma, gamma_end = (size_t)(gamma + features);
    const size_t beta_start = (size_t)beta, beta_end = (size_t)(beta + features);
    return (y_end <= x_start || x_end <= y_start) && (y_end <= gamma_start || gamma_end <= y_start) &&
           (y_end <= beta_start || beta_end <= y_start);
}

// Whether this launch of the original does just the work that the rewritten kernel does.
static inline __host__ __device__ bool layer_norm_covers(dim3 gridDim, dim3 blockDim, int tokens) {
    return blockDim.y == 1 && blockDim.z == 1 && gridDim.y == 1 && gridDim.z == 1 &&
           (long long)blockDim.x * gridDim.x >= tokens;
}

// Runs the original code under an old launch, or where a test fails. Says whether it did.
static inline __device__ bool layer_norm_falls_back(float* y, const float* x, const float* gamma,
                                                    const float* beta, int tokens, int features, float eps) {
    if (blockDim.x != 32 || blockDim.y != 4 || blockDim.z != 1) {
        if (!layer_norm_covers(gridDim, blockDim, tokens)) __trap();
        layer_norm_as_written(gridDim, blockDim, blockIdx, threadIdx, y, x, gamma, beta, tokens, features,
                              eps);
        return true;
    }
    if (layer_norm_applies(y, x, gamma, beta, tokens, features)) return false;
    // These threads stand in for those of the old launch.
    const dim3 grid((tokens + 255) / 256), block(256);
    for (unsigned block_id = blockIdx.x; block_id < grid.x; block_id += gridDim.x) {
        for (unsigned thread_id = threadIdx.y * 32 + threadIdx.x; thread_id < 256; thread_id += 128) {
            layer_norm_as_written(grid, block, dim3(block_id, 0, 0), dim3(thread_id, 0, 0), y, x, gamma,
                                  beta, tokens, features, eps);
        }
    }
    return true;
}

namespace layer_norm_helpers {
static inline __device__ float warp_sum(float value) {
    #pragma unroll
    for (int offset = 1; offset < 32; offset *= 2) value += __shfl_xor_sync(0xffffffff, value, offset);
    return value;
}
}  // namespace

// Rewritten by Mapo, with this recipe:
//   mapo recipe 1
//   cudaize y=t:4
//   reduce f x=32
//   keep_rows f length=768 width=4
// Floating-point sums are added up in another order, which changes their rounding.
// Tested, with the original code to fall back on: buffers that are written overlap no others.
// The launch was: --grid ceil(tokens/256) --block 256
// mapo: --kernel layer_norm --grid ceil(tokens/4) --block 32,4 --arg tokens=8192 --arg features=768
// mapo: --arg eps=1e-5
// mapo: --if 'features < 24' --kernel layer_norm_original --grid ceil(tokens/256) --block 256
__global__ void __launch_bounds__(256)
layer_norm(float* y, const float* x, const float* gamma, const float* beta, int tokens, int features,
           float eps) {
    if (layer_norm_falls_back(y, x, gamma, beta, tokens, features, eps)) return;

    using layer_norm_helpers::warp_sum;
    constexpr int BLOCK_Y = 4;
    constexpr int BLOCK_X = 32;
    constexpr int VECTORS = 6;

    // Any other launch would give wrong numbers.
    if ((long long)gridDim.x * BLOCK_Y < tokens) __trap();

    const int t = blockIdx.x * BLOCK_Y + threadIdx.y;
    if (t >= tokens) return;

    const bool is_aligned = ((size_t)x | (size_t)gamma | (size_t)beta | (size_t)y) % 16 == 0 &&
        features % 4 == 0;
    float mean = 0.0f;
    const int f_end = is_aligned && features > 0 ? min(features, VECTORS * BLOCK_X * 4) : 0;
    __align__(16) float x_row[VECTORS][4];
    #pragma unroll
    for (int kept = 0; kept < VECTORS; ++kept) {
        const int f0 = (kept * BLOCK_X + threadIdx.x) * 4;
        if (f0 < f_end) {
            *reinterpret_cast<float4*>(x_row[kept]) = *reinterpret_cast<const float4*>(&x[t * features + f0]);
        }
    }
    #pragma unroll
    for (int kept = 0; kept < VECTORS; ++kept) {
        const int f0 = (kept * BLOCK_X + threadIdx.x) * 4;
        if (f0 < f_end) {
            #pragma unroll
            for (int v = 0; v < 4; ++v) mean += x_row[kept][v];
        }
    }
    for (int f = f_end + (int)threadIdx.x; f < features; f += BLOCK_X) mean += x[t * features + f];
    mean = warp_sum(mean);
    mean /= features;

    float variance = 0.0f;
    #pragma unroll
    for (int kept = 0; kept < VECTORS; ++kept) {
        const int f0 = (kept * BLOCK_X + threadIdx.x) * 4;
        if (f0 < f_end) {
            #pragma unroll
            for (int v = 0; v < 4; ++v) {
                float d = x_row[kept][v] - mean;
                variance += d * d;
            }
        }
    }
    for (int f = f_end + (int)threadIdx.x; f < features; f += BLOCK_X) {
        float d = x[t * features + f] - mean;
        variance += d * d;
    }
    variance = warp_sum(variance);
    float scale = rsqrtf(variance / features + eps);

    #pragma unroll
    for (int kept = 0; kept < VECTORS; ++kept) {
        const int f0 = (kept * BLOCK_X + threadIdx.x) * 4;
        if (f0 < f_end) {
            __align__(16) float gamma_vector[4];
            *reinterpret_cast<float4*>(gamma_vector) = *reinterpret_cast<const float4*>(&gamma[f0]);
            __align__(16) float beta_vector[4];
            *reinterpret_cast<float4*>(beta_vector) = *reinterpret_cast<const float4*>(&beta[f0]);
            __align__(16) float y_vector[4];
            #pragma unroll
            for (int v = 0; v < 4; ++v) {
                y_vector[v] = (x_row[kept][v] - mean) * scale * gamma_vector[v] + beta_vector[v];
            }
            *reinterpret_cast<float4*>(&y[t * features + f0]) = *reinterpret_cast<const float4*>(y_vector);
        }
    }
    for (int f = f_end + (int)threadIdx.x; f < features; f += BLOCK_X) {
        y[t * features + f] = (x[t * features + f] - mean) * scale * gamma[f] + beta[f];
    }
}

__global__ void layer_norm_original(float* y, const float* x, const float* gamma, const float* beta,
                                    int tokens, int features, float eps) {
    layer_norm_as_written(gridDim, blockDim, blockIdx, threadIdx, y, x, gamma, beta, tokens, features, eps);
}

#ifndef __CUDACC_RTC__
// Takes the original's launch, and runs the rewritten kernel wherever that is right and faster.
void layer_norm_launch(dim3 grid, dim3 block, size_t shared, cudaStream_t stream, float* y, const float* x,
                       const float* gamma, const float* beta, int tokens, int features, float eps) {
    if (layer_norm_covers(grid, block, tokens) &&
        layer_norm_applies(y, x, gamma, beta, tokens, features) && tokens > 0 && features >= 24) {
        const dim3 new_grid((tokens + 3) / 4);
        layer_norm<<<new_grid, dim3(32, 4), 0, stream>>>(y, x, gamma, beta, tokens, features, eps);
    } else {
        layer_norm_original<<<grid, block, shared, stream>>>(y, x, gamma, beta, tokens, features, eps);
    }
}
#endif
