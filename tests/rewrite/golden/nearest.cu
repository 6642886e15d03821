// mapo: --grid ceil(m/128) --block 128 --arg m=65536 --arg n=16 --arg k=32
__global__ void nearest(const float* points, const float* centres, int* labels, int m, int n, int k) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= m) return;
    float best = 1e30f;
    int label = -1;
    for (int c = 0; c < n; ++c) {
        float distance = 0.0f;
        for (int d = 0; d < k; ++d) distance += fabsf(points[i * k + d] - centres[c * k + d]);
        if (distance < best) {
            best = distance;
            label = c;
        }
    }
    labels[i] = label;
}
