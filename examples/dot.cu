// Adds the dot product of two vectors into *result; each thread sums one stretch of them.
constexpr int PER_THREAD = 64;

// mapo: --grid ceil(n/(256*64)) --block 256 --arg n=16777216
__global__ void dot(const float* a, const float* b, float* result, int n) {
    int first = (blockIdx.x * blockDim.x + threadIdx.x) * PER_THREAD;
    float partial = 0.0f;
    for (int i = 0; i < PER_THREAD; i++) {
        if (first + i < n) partial += a[first + i] * b[first + i];
    }
    atomicAdd(result, partial);
}
