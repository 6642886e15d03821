// mapo: --grid ceil(n/256) --block 256 --arg n=4194304 --arg values=[n]:randint(-50,50)
__global__ void add_up(const int* values, int* total, int* lowest, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        atomicAdd(total, values[i]);
        if (values[i] % 2) atomicMin(lowest, values[i]);
    }
}
