// examples/nbody.cu with the other bodies staged in shared memory, last tile first.
struct Body { float x, y, z, mass; };
struct Vec3 { float x, y, z; };

// mapo: --grid ceil(n/128) --block 128
__global__ void accelerations(const Body* bodies, Vec3* acc, int n, float softening) {
    __shared__ Body tile[128];
    int i = blockIdx.x * 128 + threadIdx.x;
    Body own = bodies[min(i, n - 1)];
    Vec3 sum = {0, 0, 0};
    for (int base = (n - 1) / 128 * 128; base >= 0; base -= 128) {
        if (base + threadIdx.x < n) tile[threadIdx.x] = bodies[base + threadIdx.x];
        __syncthreads();
        for (int j = 0; j < min(128, n - base); j++) {
            float dx = tile[j].x - own.x, dy = tile[j].y - own.y, dz = tile[j].z - own.z;
            float inv = rsqrtf(softening + dz * dz + dy * dy + dx * dx);
            float pull = tile[j].mass * (inv * inv * inv);
            sum.x += dx * pull, sum.y += dy * pull, sum.z += dz * pull;
        }
        __syncthreads();
    }
    if (i < n) acc[i] = sum;
}
