// Normalizes each token's features to zero mean and unit variance, then scales and shifts them.
// mapo: --grid ceil(tokens/256) --block 256 --arg tokens=8192 --arg features=768 --arg eps=1e-5
__global__ void layer_norm(float* y, const float* x, const float* gamma, const float* beta,
                           int tokens, int features, float eps) {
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
