// examples/layer_norm.cu with a warp to a token.
__device__ float warp_sum(float v) {
    for (int step = 16; step > 0; step /= 2) v += __shfl_xor_sync(~0u, v, step);
    return v;
}

// mapo: --grid tokens --block 32
__global__ void layer_norm(float* y, const float* x, const float* gamma, const float* beta, int tokens,
                           int features, float eps) {
    const float* in = x + blockIdx.x * features;
    float sum = 0.0f, squares = 0.0f;
    for (int f = threadIdx.x; f < features; f += 32) sum += in[f];
    float mean = warp_sum(sum) / features;
    for (int f = threadIdx.x; f < features; f += 32) squares += (in[f] - mean) * (in[f] - mean);
    float scale = rsqrtf(warp_sum(squares) / features + eps);
    for (int f = threadIdx.x; f < features; f += 32)
        y[blockIdx.x * features + f] = (in[f] - mean) * (scale * gamma[f]) + beta[f];
}
