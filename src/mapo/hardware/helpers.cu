// The kernels that timing and calibration need. Every parameter is 64 bits wide.

typedef unsigned long long Count;

extern "C" __global__ void mapo_nothing() {}

extern "C" __global__ void mapo_wait(Count cycles) {
    const long long start = clock64();
    while (clock64() - start < (long long)cycles) {}
}

// Reads through L2 only. The store is there to keep the loads, and no buffer is likely to cause it.
extern "C" __global__ void mapo_read(uint4* words, Count count, Count passes) {
    const Count stride = (Count)gridDim.x * blockDim.x;
    unsigned mixed = 0;
    for (Count pass = 0; pass < passes; pass++) {
        Count i = (Count)blockIdx.x * blockDim.x + threadIdx.x;
        for (; i + 3 * stride < count; i += 4 * stride) {
            uint4 four[4];  // all in flight before the first is needed
            for (int k = 0; k < 4; k++) four[k] = __ldcg(words + i + k * stride);
            for (int k = 0; k < 4; k++) mixed += four[k].x ^ four[k].y ^ four[k].z ^ four[k].w;
        }
        for (; i < count; i += stride) {
            const uint4 word = __ldcg(words + i);
            mixed += word.x ^ word.y ^ word.z ^ word.w;
        }
    }
    if (mixed == 0x9e3779b9) words[0].x = mixed;
}

// One block links `lines` cache lines into a ring, `hop` apart, and reads them in that order, which leaves
// the caches as a lap would. Then one thread follows the ring. `hop` and `lines` must share no factor.
extern "C" __global__ void mapo_chase(Count* ring, Count lines, Count hop, Count steps, Count* result) {
    const int line_words = 16, sector_words = 4;
    for (Count k = threadIdx.x; k < lines * line_words; k += blockDim.x) {
        const Count line = k / line_words * hop % lines;
        ring[line * line_words + k % line_words] = (Count)(ring + (line + hop) % lines * line_words);
    }
    __syncthreads();
    Count mixed = 0;
    for (Count k = threadIdx.x * sector_words; k < lines * line_words; k += blockDim.x * sector_words)
        mixed ^= __ldca(ring + k / line_words * hop % lines * line_words + k % line_words);
    if (mixed == 1) result[1] = mixed;
    __syncthreads();
    if (threadIdx.x != 0) return;

    const Count* at = ring;
    const long long start = clock64();
#pragma unroll 16
    for (unsigned step = 0; step < (unsigned)steps; step++) at = (const Count*)__ldca(at);
    result[1] = (Count)at;  // the last load must finish before the clock is read
    result[0] = clock64() - start;
}

extern "C" __global__ void mapo_chase_shared(Count steps, Count* result) {
    const unsigned words = 64;
    __shared__ unsigned ring[words];
    const unsigned first = __cvta_generic_to_shared(ring);
    for (unsigned k = 0; k < words; k++) ring[k] = first + (k + 1) % words * sizeof(unsigned);

    unsigned at = first;
    const long long start = clock64();
#pragma unroll 16
    for (unsigned step = 0; step < (unsigned)steps; step++)
        asm volatile("ld.shared.u32 %0, [%0];" : "+r"(at) : : "memory");
    result[1] = at;
    result[0] = clock64() - start;
}
