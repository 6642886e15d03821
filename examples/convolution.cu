// Filters an image with 7 x 7 weights; pixels outside the image count as zero.
constexpr int RADIUS = 3;
constexpr int SIDE = 2 * RADIUS + 1;

// mapo: --grid ceil(width/16),ceil(height/16) --block 16,16 --arg width=2048 --arg height=2048
__global__ void convolve(const float* image, const float* weights, float* result, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;

    float sum = 0.0f;
    for (int dy = 0; dy < SIDE; dy++) {
        for (int dx = 0; dx < SIDE; dx++) {
            int sy = y + dy - RADIUS;
            int sx = x + dx - RADIUS;
            if (sy >= 0 && sy < height && sx >= 0 && sx < width)
                sum += image[sy * width + sx] * weights[dy * SIDE + dx];
        }
    }
    result[y * width + x] = sum;
}
