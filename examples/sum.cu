// Adds a whole array into *total with atomics, in a program that runs it.
#include <cstdio>
#include <vector>

// mapo: --grid ceil(n/256) --block 256 --arg n=2097152
__global__ void sum(const float* values, float* total, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) atomicAdd(total, values[i]);
}

int main() {
    const int n = 1 << 21;
    std::vector<float> halves(n, 0.5f);
    float *values, *total;
    cudaMalloc(&values, n * sizeof(float));
    cudaMalloc(&total, sizeof(float));
    cudaMemcpy(values, halves.data(), n * sizeof(float), cudaMemcpyHostToDevice);
    cudaMemset(total, 0, sizeof(float));

    sum<<<(n + 255) / 256, 256>>>(values, total, n);

    float result = 0.0f;
    cudaMemcpy(&result, total, sizeof(float), cudaMemcpyDeviceToHost);
    printf("%.1f\n", result);
    cudaFree(values);
    cudaFree(total);
    return 0;
}
