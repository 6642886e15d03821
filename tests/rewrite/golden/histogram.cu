// mapo: --grid 256 --block 256 --arg n=4194304 --arg ages=[n]:randint(0,100) --arg counts=[100]
__global__ void histogram(const int* ages, unsigned* counts, int n) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        atomicAdd(&counts[ages[i]], 1u);
    }
}
