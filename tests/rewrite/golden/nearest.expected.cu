// Rewritten by Mapo, with this recipe:
//   mapo recipe 1
//   unroll_and_jam c 2
// It assumes that:
//   - Buffers that are written do not overlap other buffers.
// The launch was: --grid ceil(m/128) --block 128
// mapo: --grid ceil(m/128) --block 128 --arg m=65536 --arg n=16 --arg k=32
__global__ void nearest(const float* points, const float* centres, int* labels, int m, int n, int k) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= m) return;
    float best = 1e30f;
    int label = -1;
    const int c_end = n - n % 2;
    for (int c0 = 0; c0 < c_end; c0 += 2) {
        float distance_0 = 0.0f;
        float distance_1 = 0.0f;
        for (int d = 0; d < k; ++d) {
            distance_0 += fabsf(points[i * k + d] - centres[c0 * k + d]);
            distance_1 += fabsf(points[i * k + d] - centres[(c0 + 1) * k + d]);
        }
        if (distance_0 < best) {
            best = distance_0;
            label = c0;
        }
        if (distance_1 < best) {
            best = distance_1;
            label = c0 + 1;
        }
    }
    for (int c = c_end; c < n; ++c) {
        float distance = 0.0f;
        for (int d = 0; d < k; ++d) distance += fabsf(points[i * k + d] - centres[c * k + d]);
        if (distance < best) {
            best = distance;
            label = c;
        }
    }
    labels[i] = label;
}
