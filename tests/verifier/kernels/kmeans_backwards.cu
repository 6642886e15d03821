// examples/kmeans.cu with each distance summed from the other end, which decides near ties differently.
// mapo: --grid ceil(n/128) --block 128
__global__ void assign_clusters(const float* points, const float* centres, int* labels, int n, int k, int dims) {
    int i = blockIdx.x * 128 + threadIdx.x;
    if (i >= n) return;
    int nearest = 0;
    float best = 3e38f;
    for (int c = 0; c < k; c++) {
        float distance = 0.0f;
        for (int d = dims - 1; d >= 0; d--) {
            float diff = points[i * dims + d] - centres[c * dims + d];
            distance += diff * diff;
        }
        if (distance < best) best = distance, nearest = c;
    }
    labels[i] = nearest;
}
