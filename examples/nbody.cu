// The gravitational acceleration of every body by all the others.
struct Body {
    float x, y, z;
    float mass;
};

struct Vec3 {
    float x, y, z;
};

// mapo: --grid ceil(n/256) --block 256 --arg n=16384 --arg softening=0.01
__global__ void accelerations(const Body* bodies, Vec3* acc, int n, float softening) {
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
