// The assignment step of k-means: labels each point with its nearest centre.
#include <cfloat>

__device__ float squared_distance(const float* p, const float* q, int dims) {
    float sum = 0.0f;
    for (int d = 0; d < dims; d++) {
        float diff = p[d] - q[d];
        sum += diff * diff;
    }
    return sum;
}

// mapo: --grid ceil(n/256) --block 256 --arg n=262144 --arg k=16 --arg dims=32
__global__ void assign_clusters(const float* points, const float* centres, int* labels, int n, int k,
                                int dims) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;

    int nearest = 0;
    float best = FLT_MAX;
    for (int c = 0; c < k; c++) {
        float distance = squared_distance(&points[i * dims], &centres[c * dims], dims);
        if (distance < best) {
            best = distance;
            nearest = c;
        }
    }
    labels[i] = nearest;
}
