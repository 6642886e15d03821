// The gravitational acceleration of every body by all the others.
struct Body {
    float x, y, z;
    float mass;
};

struct Vec3 {
    float x, y, z;
};

// The original code.
static inline __device__ void accelerations_as_written(dim3 gridDim, dim3 blockDim, dim3 blockIdx,
                                                       dim3 threadIdx, const Body* bodies, Vec3* acc, int n,
                                                       float softening) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;

    float ax = 0.0f, ay = 0.0f, az = 0.0f;
    for (int j = 0; j < n; j++) {
        float dx = bodies[j].x - bodies[i].x;
        float dy = bodies[j].y - bodies[i].y;
        float dz = bodies[j].z - bodies[i].z;
        float inv = rsqrtf(dx * dx + dy * dy + dz * dz + softening);
        float pull = bodies[j].mass * inv * inv * inv;
        ax += dx * pull;
        ay += dy * pull;
        az += dz * pull;
    }
    acc[i].x = ax;
    acc[i].y = ay;
    acc[i].z = az;
}

// Whether the rewritten kernel is right for these arguments.
static inline __host__ __device__ bool accelerations_applies(const Body* bodies, Vec3* acc, int n) {
    // An index may pass its end by a tile, and must still fit an int.
    return (size_t)bodies != (size_t)acc && n <= 0x7ff00000;
}

// Whether this launch of the original does just the work that the rewritten kernel does.
static inline __host__ __device__ bool accelerations_covers(dim3 gridDim, dim3 blockDim, int n) {
    return blockDim.y == 1 && blockDim.z == 1 && gridDim.y == 1 && gridDim.z == 1 &&
           (long long)blockDim.x * gridDim.x >= n;
}

// Runs the original code under an old launch, or where a test fails. Says whether it did.
static inline __device__ bool accelerations_falls_back(const Body* bodies, Vec3* acc, int n,
                                                       float softening) {
    if (blockDim.x != 16 || blockDim.y != 16 || blockDim.z != 1) {
        if (!accelerations_covers(gridDim, blockDim, n)) __trap();
        accelerations_as_written(gridDim, blockDim, blockIdx, threadIdx, bodies, acc, n, softening);
        return true;
    }
    if (accelerations_applies(bodies, acc, n)) return false;
    // These threads stand in for those of the old launch.
    const dim3 grid((n + 255) / 256), block(256);
    for (unsigned block_id = blockIdx.x; block_id < grid.x; block_id += gridDim.x) {
        accelerations_as_written(grid, block, dim3(block_id, 0, 0),
                                 dim3(threadIdx.y * 16 + threadIdx.x, 0, 0), bodies, acc, n, softening);
    }
    return true;
}

// Rewritten by Mapo, with this recipe:
//   mapo recipe 1
//   cudaize x=i:16
//   reduce j y=16
//   unroll j 16
// Floating-point sums are added up in another order, which changes their rounding.
// Tested, with the original code to fall back on: buffers that are written overlap no others.
// The launch was: --grid ceil(n/256) --block 256
// mapo: --kernel accelerations --grid ceil(n/16) --block 16,16 --arg n=16384 --arg softening=0.01
// mapo: --if 'n < 8' --kernel accelerations_original --grid ceil(n/256) --block 256
__global__ void __launch_bounds__(256)
accelerations(const Body* bodies, Vec3* acc, int n, float softening) {
    if (accelerations_falls_back(bodies, acc, n, softening)) return;

    constexpr int BLOCK_X = 16;
    constexpr int BLOCK_Y = 16;

    // Any other launch would give wrong numbers.
    if ((long long)gridDim.x * BLOCK_X < n) __trap();

    __shared__ float ax_shared[BLOCK_Y][BLOCK_X];
    __shared__ float ay_shared[BLOCK_Y][BLOCK_X];
    __shared__ float az_shared[BLOCK_Y][BLOCK_X];

    const int local_i = threadIdx.x;
    const int i = blockIdx.x * BLOCK_X + local_i;

    float ax = 0.0f;
    float ay = 0.0f;
    float az = 0.0f;
    if (i < n) {
        #pragma unroll 16
        for (int j = threadIdx.y; j < n; j += BLOCK_Y) {
            float dx = bodies[j].x - bodies[i].x;
            float dy = bodies[j].y - bodies[i].y;
            float dz = bodies[j].z - bodies[i].z;
            float inv = rsqrtf(dx * dx + dy * dy + dz * dz + softening);
            float pull = bodies[j].mass * inv * inv * inv;
            ax += dx * pull;
            ay += dy * pull;
            az += dz * pull;
        }
        ax_shared[threadIdx.y][local_i] = ax;
        ay_shared[threadIdx.y][local_i] = ay;
        az_shared[threadIdx.y][local_i] = az;
    }
    __syncthreads();
    if (i < n && threadIdx.y == 0) {
        ax = ax_shared[0][local_i];
        ay = ay_shared[0][local_i];
        az = az_shared[0][local_i];
        #pragma unroll
        for (int part = 1; part < BLOCK_Y; ++part) {
            ax += ax_shared[part][local_i];
            ay += ay_shared[part][local_i];
            az += az_shared[part][local_i];
        }
        acc[i].x = ax;
        acc[i].y = ay;
        acc[i].z = az;
    }
}

__global__ void accelerations_original(const Body* bodies, Vec3* acc, int n, float softening) {
    accelerations_as_written(gridDim, blockDim, blockIdx, threadIdx, bodies, acc, n, softening);
}

#ifndef __CUDACC_RTC__
// Takes the original's launch, and runs the rewritten kernel wherever that is right and faster.
void accelerations_launch(dim3 grid, dim3 block, size_t shared, cudaStream_t stream, const Body* bodies,
                          Vec3* acc, int n, float softening) {
    if (accelerations_covers(grid, block, n) && accelerations_applies(bodies, acc, n) && n >= 8) {
        const dim3 new_grid((n + 15) / 16);
        accelerations<<<new_grid, dim3(16, 16), 0, stream>>>(bodies, acc, n, softening);
    } else {
        accelerations_original<<<grid, block, shared, stream>>>(bodies, acc, n, softening);
    }
}
#endif
