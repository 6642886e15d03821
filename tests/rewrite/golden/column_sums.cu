// mapo: --grid ceil(n/256) --block 256 --arg m=4096 --arg n=4096
__global__ void column_sums(const double* a, double* sums, unsigned m, unsigned n) {
    unsigned col = blockIdx.x * blockDim.x + threadIdx.x;
    if (col >= n) return;
    sums[col] = 0;
    for (unsigned row = 0; row < m; ++row) sums[col] += a[row * n + col];
}
