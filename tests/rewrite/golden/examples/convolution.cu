// Filters an image with 7 x 7 weights; pixels outside the image count as zero.
constexpr int RADIUS = 3;
constexpr int SIDE = 2 * RADIUS + 1;

// The original code.
static inline __device__ void convolve_as_written(dim3 gridDim, dim3 blockDim, dim3 blockIdx,
                                                  dim3 threadIdx, const float* image, const float* weights,
                                                  float* result, int width, int height) {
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

// Whether the rewritten kernel is right for these arguments.
static inline __host__ __device__ bool convolve_applies(const float* image, const float* weights,
                                                        float* result, int width, int height) {
    // An index may pass its end by a tile, and must still fit an int.
    if (width < 0 || SIDE < 1 || height > 0x7ff00000 || width > 0x7ff00000 || RADIUS < 1) return false;
    const size_t image_start = (size_t)image, image_end = (size_t)(image + (long long)height * width);
    const size_t result_start = (size_t)result, result_end = (size_t)(result + (long long)height * width);
    const size_t weights_start = (size_t)weights, weights_end = (size_t)(weights + (long long)SIDE * SIDE);
    return (image_end <= result_start || result_end <= image_start) &&
           (weights_end <= result_start || result_end <= weights_start);
}

// Whether this launch of the original does just the work that the rewritten kernel does.
static inline __host__ __device__ bool convolve_covers(dim3 gridDim, dim3 blockDim, int width, int height) {
    return blockDim.z == 1 && gridDim.z == 1 && (long long)blockDim.x * gridDim.x >= width &&
           (long long)blockDim.y * gridDim.y >= height;
}

// Runs the original code under an old launch, or where a test fails. Says whether it did.
static inline __device__ bool convolve_falls_back(const float* image, const float* weights, float* result,
                                                  int width, int height) {
    if (blockDim.x != 32 || blockDim.y != 4 || blockDim.z != 1 || gridDim.z != 2) {
        if (!convolve_covers(gridDim, blockDim, width, height)) __trap();
        convolve_as_written(gridDim, blockDim, blockIdx, threadIdx, image, weights, result, width, height);
        return true;
    }
    if (convolve_applies(image, weights, result, width, height)) return false;
    // These threads stand in for those of the old launch.
    const dim3 grid((width + 15) / 16, (height + 15) / 16), block(16, 16);
    for (unsigned block_id = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
         block_id < grid.x * grid.y; block_id += gridDim.x * gridDim.y * gridDim.z) {
        for (unsigned thread_id = threadIdx.y * 32 + threadIdx.x; thread_id < 256; thread_id += 128) {
            convolve_as_written(grid, block, dim3(block_id % grid.x, block_id / grid.x, 0),
                                dim3(thread_id % block.x, thread_id / block.x, 0), image, weights, result,
                                width, height);
        }
    }
    return true;
}

// Rewritten by Mapo, with this recipe:
//   mapo recipe 1
//   cudaize x=x:32 y=y:4
//   coarsen y 16 run=16
//   peel_edges
//   unroll dy
//   restrict
//   launch_bounds 8
// Tested, with the original code to fall back on: buffers that are written overlap no others.
// The launch was: --grid ceil(width/16),ceil(height/16) --block 16,16
// mapo: --kernel convolve --grid ceil(width/32),ceil(height/128),2 --block 32,4 --arg width=2048
// mapo: --arg height=2048
// mapo: --if 'width < 512 or height < 512' --kernel convolve_original --grid ceil(width/16),ceil(height/16) --block 16,16
__global__ void __launch_bounds__(256, 4)
convolve(const float* image, const float* weights, float* result, int width, int height) {
    if (convolve_falls_back(image, weights, result, width, height)) return;

    constexpr int BLOCK_X = 32;
    constexpr int BLOCK_Y = 4;
    constexpr int TILE_Y = 64;
    constexpr int ITEMS_Y = TILE_Y / BLOCK_Y;

    // Any other launch would give wrong numbers.
    if ((long long)gridDim.x * BLOCK_X < width || (long long)gridDim.y * 2 * TILE_Y < height) __trap();

    [&](const float* __restrict__ image, const float* __restrict__ weights, float* __restrict__ result) {
        const int y0 = (blockIdx.z * gridDim.y + blockIdx.y) * TILE_Y;
        const int x0 = blockIdx.x * BLOCK_X;
        const int x = x0 + threadIdx.x;

        if (y0 + TILE_Y <= height && x0 + BLOCK_X <= width && RADIUS <= y0 &&
            y0 + SIDE + TILE_Y <= height + RADIUS + 1 && RADIUS <= x0 &&
            x0 + BLOCK_X + SIDE <= width + RADIUS + 1) {
            #pragma unroll
            for (int y_item = 0; y_item < ITEMS_Y; ++y_item) {
                const int y = y0 + threadIdx.y * 16 + y_item;
                float sum = 0.0f;
                #pragma unroll
                for (int dy = 0; dy < SIDE; ++dy) {
                    for (int dx = 0; dx < SIDE; ++dx) {
                        int sy = y + dy - RADIUS;
                        int sx = x + dx - RADIUS;
                        sum += __ldg(&image[sy * width + sx]) * __ldg(&weights[dy * SIDE + dx]);
                    }
                }
                result[y * width + x] = sum;
            }
        } else {
            for (int y_item = 0; y_item < ITEMS_Y; ++y_item) {
                const int y = y0 + threadIdx.y * 16 + y_item;
                if (y < height && x < width) {
                    float sum = 0.0f;
                    #pragma unroll
                    for (int dy = 0; dy < SIDE; ++dy) {
                        for (int dx = 0; dx < SIDE; ++dx) {
                            int sy = y + dy - RADIUS;
                            int sx = x + dx - RADIUS;
                            if (sy >= 0 && sy < height && sx >= 0 && sx < width) {
                                sum += __ldg(&image[sy * width + sx]) * __ldg(&weights[dy * SIDE + dx]);
                            }
                        }
                    }
                    result[y * width + x] = sum;
                }
            }
        }
    }(image, weights, result);
}

__global__ void convolve_original(const float* image, const float* weights, float* result, int width,
                                  int height) {
    convolve_as_written(gridDim, blockDim, blockIdx, threadIdx, image, weights, result, width, height);
}

#ifndef __CUDACC_RTC__
// Takes the original's launch, and runs the rewritten kernel wherever that is right and faster.
void convolve_launch(dim3 grid, dim3 block, size_t shared, cudaStream_t stream, const float* image,
                     const float* weights, float* result, int width, int height) {
    if (convolve_covers(grid, block, width, height) &&
        convolve_applies(image, weights, result, width, height) && width >= 512 && height >= 512) {
        const dim3 new_grid((width + 31) / 32, (height + 127) / 128, 2);
        convolve<<<new_grid, dim3(32, 4), 0, stream>>>(image, weights, result, width, height);
    } else {
        convolve_original<<<grid, block, shared, stream>>>(image, weights, result, width, height);
    }
}
#endif
