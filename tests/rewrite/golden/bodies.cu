struct Star {
    float x, mass, speed;
};

// mapo: --grid ceil(n/256) --block 256 --arg n=16384
__global__ void attract(Star* stars, float dt, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float force = 0.0f;
    for (int j = 0; j < n; ++j) {
        float gap = stars[j].x - stars[i].x;
        force += stars[j].mass * gap * rsqrtf(gap * gap + 0.01f);
    }
    stars[i].speed += dt * force;
}
