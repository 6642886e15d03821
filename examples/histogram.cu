// Counts how often each grey level occurs in an image.
// mapo: --grid 1024 --block 256 --arg n=16777216 --arg pixels=[n]:randint(0,256) --arg counts=[256]:zeros
__global__ void histogram(const unsigned char* pixels, unsigned int* counts, int n) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        atomicAdd(&counts[pixels[i]], 1u);
    }
}
