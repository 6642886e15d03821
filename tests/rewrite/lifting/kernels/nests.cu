// Kernels that are parallel nests. Each `axes:` line gives the loops, outermost first.
#define THREADS 32
#define N 24
#define PITCH (N + 3)
#define AT(i, j) ((i) * PITCH + (j))
#define GLOBAL_ID (blockIdx.x * blockDim.x + threadIdx.x)
#define EACH(i, n) for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < (n); i += blockDim.x * gridDim.x)
typedef float real;
struct Body { float x, y, mass; };
struct Shape { int rows, cols; };
__constant__ float taps[3];

__device__ int flat(int row, int col, int width) { return row * width + col; }
__device__ float squared(float x) { return x * x; }
__device__ int thread_number() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ float dot(const float* a, const float* b, int n) {
    float sum = 0;
    for (int k = 0; k < n; k++) sum += a[k] * b[k];
    return sum;
}
__device__ float clamped(const float* a, int i, int n) {
    if (i < 0) return a[0];
    if (i >= n) return a[n - 1];
    return a[i];
}
__device__ void order(float& low, float* high) {
    if (low > *high) { float t = low; low = *high; *high = t; }
}
template <class U> __device__ U total(const U* a, int n) {
    U sum = 0;
    for (int k = 0; k < n; k++) sum += a[k];
    return sum;
}

// axes: row in [1, m - 1), col in [1, n - 1)
// mapo: --grid ceil(n/8),ceil(m/4) --block 8,4 --arg m=11 --arg n=19
__global__ void early_returns(const real* a, real* b, int m, int n) {
    int col = blockIdx.x * blockDim.x + threadIdx.x;
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    if (row >= m - 1 || col >= n - 1) return;
    if (!(row > 0 && col > 0)) return;
    // Blend with the row above.
    b[flat(row, col, n)] = squared(a[flat(row - 1, col, n)]) + taps[1];  // no halo needed
}

// axes: i in [0, n)
// mapo: --grid 2 --block 32 --arg n=201
__global__ void grid_stride(const float* x, float* y, size_t n) {
    size_t first = blockIdx.x * (size_t)blockDim.x + threadIdx.x, stride = (size_t)gridDim.x * blockDim.x;
    for (size_t i = first; i < n; i += stride) {
        if (x[i] < 0) continue;
        y[i] += x[i];
    }
}

// axes: i in [0, n)
// mapo: --grid 2 --block 32 --arg n=201
__global__ void striding_while(const float* x, float* y, int n) {
    int i = threadIdx.x + blockIdx.x * blockDim.x;
    while (i < n) {
        y[i] = 2 * x[i];
        i += blockDim.x * gridDim.x;
    }
}

// axes: at in [0, n)
// mapo: --grid 2 --block 32 --arg n=201
__global__ void striding_macro(const float* x, float* y, int n) {
    EACH(at, n) { y[at] = x[at] + 1; }
}

// axes: row in [0, rows), col in [0, cols)
// mapo: --grid rows --block 32 --arg rows=5 --arg cols=70
__global__ void block_a_row(const float* x, float* y, int rows, int cols) {
    int row = blockIdx.x;
    x += row * cols;
    float* out = &y[row * cols];
    for (int col = threadIdx.x; col < cols; col += blockDim.x) *(out + col) = x[col] * x[0];
}

// axes: j in [0, N), i in [0, N)
// mapo: --grid 1,N --block THREADS
__global__ void macros(const float* a, float* b) {
    int i = blockIdx.x * THREADS + threadIdx.x;
    int j = blockIdx.y;
    if (i < N && j < N) b[AT(i, j)] = a[AT(j, i)];
}

// axes: z in [0, nz), y in [0, ny), x in [0, nx)
// mapo: --grid ceil(nx*ny*nz/64) --block 64 --arg nx=17 --arg ny=5 --arg nz=3
__global__ void flattened(const float* a, float* b, int nx, int ny, int nz) {
    int at = GLOBAL_ID, count = nx * ny * nz;
    if (at >= count) return;
    int x = at % nx, y = (at / nx) % ny, z = at / (nx * ny);
    b[(x * ny + y) * nz + z] = a[at];
}

// axes: row in [0, rows), col in [0, cols)
// mapo: --grid ceil(rows*cols/64) --block 64 --arg rows=7 --arg cols=21
__global__ void guarded_by_row(const float* a, float* b, int rows, int cols) {
    int at = thread_number();
    int row = at / cols;
    int col = at - row * cols;
    if (row < rows) b[col * rows + row] = a[at];
}

// axes: k in [0, nz), j in [0, ny), i in [0, nx)
// mapo: --grid ceil(nx/4),ceil(ny/4),ceil(nz/2) --block 4,4,2 --arg nx=6 --arg ny=5 --arg nz=3
__global__ void three_dimensions(const float* a, float* b, unsigned nx, unsigned ny, unsigned nz) {
    unsigned i, j, k;
    i = blockIdx.x * blockDim.x + threadIdx.x;
    j = blockIdx.y * blockDim.y + threadIdx.y;
    k = blockIdx.z * blockDim.z + threadIdx.z;
    if (i < nx) if (j < ny) { if (k < nz) b[(k * ny + j) * nx + i] = a[(i * ny + j) * nz + k]; }
}

// axes: i in [0, n)
// mapo: --grid ceil(n/32) --block 32 --arg n=40
__global__ void wraps_around(const float* a, float* b, unsigned n) {
    unsigned i = GLOBAL_ID;
    if (i < n && i - 1 < n - 2) b[i] = a[i - 1] + a[i + 1];
}

// axes: i in [0, n)
// mapo: --grid ceil(n/32) --block 32 --arg n=37
__global__ void structs(const Body* bodies, float2* forces, int n) {
    int i = GLOBAL_ID;
    if (i >= n) return;
    const Body& own = bodies[i];
    float2 force = make_float2(0, 0);
    for (int j = 0; j != n; ++j) {
        const Body* other = bodies + j;
        force.x += other->mass * (other->x - own.x);
        force.y += __ldg(&bodies[j].mass) * (bodies[j].y - own.y);
    }
    forces[i] = force;
}

// axes: row in [0, shape.rows)
// mapo: --grid 1 --block 32 --arg shape.rows=9 --arg shape.cols=13
__global__ void helpers(const float* a, const float* x, float* y, Shape shape) {
    int row = thread_number();
    if (row < shape.rows) {
        float sum = dot(a + row * shape.cols, x, shape.cols) + clamped(x, row - 2, 5);
        order(sum, &y[row]);
    }
}

// axes: i in [0, n)
// mapo: --kernel templated<double,3> --grid ceil(n/32) --block 32 --arg n=37
template <class T, int WIDTH> __global__ void templated(const T* a, T* b, int n) {
    int i = GLOBAL_ID;
    if (i < n) {
        auto sum = total(a + i * WIDTH, WIDTH);
        b[i] = sum / T(WIDTH) + static_cast<T>(sizeof(T));
    }
}

// axes: row in [0, m)
// mapo: --grid ceil(m/32) --block 32 --arg m=33 --arg n=7
__global__ void loops_in_a_row(float* a, int m, int n) {
    int row = GLOBAL_ID, k = 0;
    float top, sum;
    if (row > m - 1) return;
    top = sum = 0;
    #pragma unroll 2
    for (k = 0; k <= n - 1; k = k + 1) top = fmaxf(top, a[row * n + k]);
    for (k = n - 1; k >= 0; --k) sum = 0.5f * sum + a[row * n + k];
    for (k = 0; k < n && sum > -1; k += 2) a[row * n + k] = (a[row * n + k] - top) / sum;
}

// axes: i in [1, n + 1)
// mapo: --grid ceil(n/32) --block 32 --arg n=40
__global__ void counts_from_one(float* a, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x + 1;
    if (i >= 1 && i <= n) a[i] *= 3;
}

// axes: i in [0, n)
// mapo: --grid n/32 --block 32 --arg n=64
__global__ void unguarded(float* a, int n) {
    int i = GLOBAL_ID;
    a[i] += n;
}

// axes: i in [0, min(n, m))
// mapo: --grid m/32 --block 32 --arg n=100 --arg m=64
__global__ void launch_stops_short(float* a, int n, int m) {
    int i = GLOBAL_ID;
    if (i < n) a[i] += 1;
}

// axes: at in [0, n)
// mapo: --grid 2,3 --block 4,8 --arg n=170
__global__ void one_index_from_four(float* a, int n) {
    int block = blockIdx.y * gridDim.x + blockIdx.x;
    int at = block * (blockDim.x * blockDim.y) + threadIdx.y * blockDim.x + threadIdx.x;
    if (at < n) a[at] = at;
}

// axes: i in [0, n)
// mapo: --grid ceil(n/32) --block 32 --arg n=50 --arg bins=[8]:zeros --arg keys=[n]:randint(0,100)
__global__ void opaque_parts(const int* keys, int* bins, float* out, int n) {
    int i = GLOBAL_ID;
    if (i < n) {
        int key = keys[i];
        float* mine = out + 2 * i;
        while (key > 7) key /= 2;
        switch (key) { case 0: mine[0] = 1; default: mine[1] = 2; }
        atomicAdd(bins + key, 1);
    }
}

// axes: col in [0, n)
// mapo: --grid ceil(n/32) --block 32 --arg m=6 --arg n=40
__global__ void walking_pointer(const float* a, float* sums, int m, int n) {
    int col = GLOBAL_ID;
    if (col >= n) return;
    const float* p = a + col;
    int at = col;
    float sum = 0;
    for (int row = 0; row < m; ++row, p += n) {
        sum += *p * a[at];
        at += n;
    }
    sums[col] = sum;
}

// axes: plane in [0, depth), y in [0, height), x in [0, width)
// mapo: --grid 2 --block 32 --arg depth=3 --arg height=4 --arg width=17
__global__ void peels_digits(const float* a, float* b, int depth, int height, int width) {
    EACH(at, depth * height * width) {
        int rest = at;
        int x = rest % width;
        rest /= width;
        int y = rest % height;
        rest /= height;
        int plane = rest;
        b[(x * height + y) * depth + plane] = a[at];
    }
}
