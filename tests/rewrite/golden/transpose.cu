// mapo: --kernel 'transpose<float>' --grid ceil(n/32),ceil(m/8) --block 32,8 --arg m=2048 --arg n=2048
template <typename T>
__global__ void transpose(const T* in, T* out, int m, int n) {
    int col = blockIdx.x * blockDim.x + threadIdx.x;
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    if (row < m && col < n) out[col * m + row] = in[row * n + col];
}
