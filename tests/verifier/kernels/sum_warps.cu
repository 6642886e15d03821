// examples/sum.cu with one atomic a warp.
// mapo: --grid min(ceil(n/1024),64) --block 256
__global__ void sum(const float* values, float* total, int n) {
    float part = 0.0f;
    for (int i = blockIdx.x * 256 + threadIdx.x; i < n; i += gridDim.x * 256) part += values[i];
    for (int step = 16; step > 0; step /= 2) part += __shfl_down_sync(~0u, part, step);
    if (threadIdx.x % 32 == 0) atomicAdd(total, part);
}
