// examples/histogram.cu with counts of its own in each block.
// mapo: --grid min(ceil(n/4096),128) --block 256
__global__ void histogram(const unsigned char* pixels, unsigned int* counts, int n) {
    __shared__ unsigned own[256];
    own[threadIdx.x] = 0;
    __syncthreads();  // cleared
    for (int i = blockIdx.x * 256 + threadIdx.x; i < n; i += gridDim.x * 256) atomicAdd(&own[pixels[i]], 1u);
    __syncthreads();  // counted
    if (own[threadIdx.x]) atomicAdd(&counts[threadIdx.x], own[threadIdx.x]);
}
