// Kernels that must not be taken for parallel nests. Each `why:` line is part of the note.
#define ID (blockIdx.x * blockDim.x + threadIdx.x)
#define SWAP(a, b) t = a; a = b; b = t
#define NEXT n + 1

__device__ float across_warp(float x) { return x + __shfl_xor_sync(0xffffffff, x, 1); }
__device__ int warp() { int id; asm("mov.u32 %0, %%warpid;" : "=r"(id)); return id; }

// why: threadIdx.y is ignored, so 2 threads do each piece of work
// mapo: --grid ceil(n/32) --block 32,2 --arg n=40
__global__ void ignored_axis(int* count, int n) {
    int i = ID;
    if (i < n) atomicAdd(&count[i], 1);
}

// why: the launch stops short of the guard on i
// mapo: --grid 1 --block 32 --arg n=40 --arg a=[n]
__global__ void short_launch(float* a, int n) {
    int i = ID;
    if (i < n) a[i] = 1;
}

// why: no guard bounds i
// mapo: --grid 2 --block 32
__global__ void no_bound(float* a) {
    int i = ID;
    a[i] = 1;
}

// why: blockIdx.x is used other than to number the threads
// mapo: --grid 3 --block 16 --arg n=90 --arg a=[n]
__global__ void gaps_between_blocks(float* a, int n) {
    int i = blockIdx.x * 32 + threadIdx.x;
    if (i < n) a[i] = 1;
}

// why: reads a[i - 32], which line 41 writes in an earlier iteration of i
// mapo: --grid 1 --block 32 --arg n=200
__global__ void stride_carries_memory(float* a, int n) {
    for (int i = ID + 32; i < n; i += blockDim.x * gridDim.x) {
        a[i] += a[i - 32];
    }
}

// why: each thread carries sum from one i to the next
// mapo: --grid 1 --block 32 --arg n=200
__global__ void stride_carries_scalar(float* a, int n) {
    float sum = 0;
    for (int i = ID; i < n; i += blockDim.x * gridDim.x) {
        sum += a[i];
        a[i] = sum;
    }
}

// why: is used other than to number the threads
// mapo: --grid 1 --block 32 --arg n=200
__global__ void stride_reads_thread(float* a, int n) {
    int first = ID;
    for (int i = first; i < n; i += blockDim.x * gridDim.x) a[i] = first;
}

// why: in a way that is no reduction
// mapo: --grid n/32 --block 32 --arg n=64
__global__ void helper_shuffles(float* a, int n) {
    int i = ID;
    if (i < n) a[i] = across_warp(a[i]);
}

// why: may involve other threads
// mapo: --grid n/32 --block 32 --arg n=64
__global__ void helper_reads_warp(float* a, int n) {
    int i = ID;
    if (i < n) a[i] = warp();
}

// why: in a way that is no reduction
// mapo: --grid n/32 --block 32 --arg n=64
__global__ void reverses_blocks(float* a, int n) {
    __shared__ float held[2][16];
    float* half_row = held[threadIdx.x / 16];
    half_row[threadIdx.x % 16] = a[ID];
    __syncthreads();
    a[ID] = held[1 - threadIdx.x / 16][15 - threadIdx.x % 16];
}

// why: the `#define` on line 90
// mapo: --grid n/32 --block 32 --arg n=64
__global__ void defines_a_macro(float* a, int n) {
    int i = ID;
#define TWICE 2
    a[i] *= TWICE;
#undef TWICE
    a[i] += 1;
}

// why: a `goto`
// mapo: --grid n/32 --block 32 --arg n=64
__global__ void jumps(float* a, int n) {
    int i = ID;
    if (a[i] < 0) goto done;
    a[i] = 0;
done:;
}

// why: the parameter n is changed
// mapo: --grid 2 --block 32 --arg n=20
__global__ void untidy(float* a, float* b, int n) {
    int i = ID, k;
    float t;
    n = 2 * NEXT;
    if (i >= n) return;
    if (a[i] > b[i]) { SWAP(a[i], b[i]); }
    { float t = a[i]; { float t = 2; b[i] *= t; } b[i] += t; }
    for (k = 0; k < 5; ++k) if (a[i] * k > 1) break;
    float* larger = a[i] > 0 ? a : b;
    larger[i] += k;
}

// why: in a way that is no reduction
// mapo: --grid 1 --block 16 --shared 128 --arg n=40
__global__ void dynamic_shared(float* a, int n) {
    extern __shared__ float memory[];
    float* upper = memory + 16;
    for (int tile = 0; tile < ceil(n / 16.0); ++tile) {
        upper[threadIdx.x] = a[tile * 16 + threadIdx.x];
        __syncthreads();
        a[tile * 16 + threadIdx.x] = upper[15 - threadIdx.x];
        __syncthreads();
    }
}

// why: i starts at first, so it may be launched in pieces
// mapo: --grid ceil(n/32) --block 32 --arg n=40 --arg first=0
__global__ void chunked(float* a, int first, int n) {
    int i = first + ID;
    if (i < n) a[i] += 1;
}

// why: the launch's `BATCH` means nothing inside the kernel
// mapo: -D BATCH=3 --grid BATCH --block 2
__global__ void bounded_by_an_option(float* a) {
    int batch = blockIdx.x * blockDim.x + threadIdx.x;
    a[batch] += 1;
}
