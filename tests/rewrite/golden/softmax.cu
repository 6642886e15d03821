// mapo: --grid ceil(m/128) --block 128 --arg m=8192 --arg n=1024
__global__ void softmax(const float* scores, float* weights, int m, int n) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= m) return;
    const float* in = scores + (size_t)row * n;
    float* out = weights + (size_t)row * n;

    // Taking out the largest keeps expf from overflowing.
    float largest = in[0];
    for (int j = 0; j < n; j++) largest = fmaxf(largest, in[j]);

    float sum = 1e-6f;
    for (int j = 0; j < n; j++) {
        out[j] = expf(in[j] - largest);
        sum += out[j];
    }
    for (int j = 0; j < n; j++) out[j] /= sum;
}
