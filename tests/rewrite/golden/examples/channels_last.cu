// Turns a batch of images from NCHW into NHWC: a transpose of each image's channels and pixels.
// The original code.
template <typename T>
static inline __device__ void channels_last_as_written(dim3 gridDim, dim3 blockDim, dim3 blockIdx,
                                                       dim3 threadIdx, const T* in, T* out, int batch,
                                                       int channels, int pixels) {
    int p = blockIdx.x * blockDim.x + threadIdx.x;
    int c = blockIdx.y * blockDim.y + threadIdx.y;
    int n = blockIdx.z;
    if (n >= batch || c >= channels || p >= pixels) return;

    size_t image = (size_t)n * channels * pixels;
    out[image + p * channels + c] = in[image + c * pixels + p];
}

template <typename T> struct channels_last_instance { static constexpr bool is_rewritten = false; };
template <> struct channels_last_instance<float> { static constexpr bool is_rewritten = true; };

// Whether the rewritten kernel is right for these arguments.
template <typename T>
static inline __host__ __device__ bool channels_last_applies(const T* in, T* out, int batch, int channels,
                                                             int pixels) {
    // An index may pass its end by a tile, and must still fit an int.
    return in != out && batch <= 0x7ff00000 && channels <= 0x7ff00000 && pixels <= 0x7ff00000;
}

// Whether this launch of the original does just the work that the rewritten kernel does.
static inline __host__ __device__ bool channels_last_covers(dim3 gridDim, dim3 blockDim, int batch,
                                                            int channels, int pixels) {
    return blockDim.z == 1 && (long long)blockDim.x * gridDim.x >= pixels &&
           (long long)blockDim.y * gridDim.y >= channels && (long long)gridDim.z >= batch;
}

// Runs the original code under an old launch, or where a test fails. Says whether it did.
template <typename T>
static inline __device__ bool channels_last_falls_back(const T* in, T* out, int batch, int channels,
                                                       int pixels) {
    // A byte of dynamic shared memory marks the new launch.
    unsigned dynamic_bytes;
    asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(dynamic_bytes));
    if (dynamic_bytes != 1 || blockDim.x != 32 || blockDim.y != 4 || blockDim.z != 1) {
        if (!channels_last_covers(gridDim, blockDim, batch, channels, pixels)) __trap();
        channels_last_as_written<T>(gridDim, blockDim, blockIdx, threadIdx, in, out, batch, channels, pixels);
        return true;
    }
    if constexpr (channels_last_instance<T>::is_rewritten) {
        if (channels_last_applies<T>(in, out, batch, channels, pixels)) return false;
    }
    // These threads stand in for those of the old launch.
    const dim3 grid((pixels + 31) / 32, (channels + 7) / 8, batch), block(32, 8);
    for (unsigned block_id = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
         block_id < grid.x * grid.y * grid.z; block_id += gridDim.x * gridDim.y * gridDim.z) {
        for (unsigned thread_id = threadIdx.y * 32 + threadIdx.x; thread_id < 256; thread_id += 128) {
            channels_last_as_written<T>(
                grid, block,
                dim3(block_id % grid.x, block_id / grid.x % grid.y, block_id / grid.x / grid.y),
                dim3(thread_id % block.x, thread_id / block.x, 0), in, out, batch, channels, pixels);
        }
    }
    return true;
}

// Rewritten by Mapo, with this recipe:
//   mapo recipe 1
//   cudaize x=c:32 y=p:4 z=n:1
//   coarsen p 16
//   copy_to_shared in pad=1
// Tested, with the original code to fall back on: buffers that are written overlap no others; the instance is
//   channels_last<float>.
// The launch was: --grid ceil(pixels/32),ceil(channels/8),batch --block 32,8
// mapo: --kernel channels_last<float> --grid ceil(pixels/64),ceil(channels/32),batch --block 32,4
// mapo: --shared 1 --arg batch=32 --arg channels=128 --arg pixels=3136
// mapo: --if 'channels < 8 or pixels < 49' --kernel channels_last_original --grid ceil(pixels/32),ceil(channels/8),batch --block 32,8
template <typename T>
__global__ void __launch_bounds__(256)
channels_last(const T* in, T* out, int batch, int channels, int pixels) {
    if (channels_last_falls_back<T>(in, out, batch, channels, pixels)) return;

    if constexpr (channels_last_instance<T>::is_rewritten) {
        constexpr int BLOCK_X = 32;
        constexpr int BLOCK_Y = 4;
        constexpr int TILE_P = 64;
        constexpr int THREADS = BLOCK_X * BLOCK_Y;
        constexpr int ITEMS_P = TILE_P / BLOCK_Y;

        // Any other launch would give wrong numbers.
        if ((long long)gridDim.y * BLOCK_X < channels || (long long)gridDim.x * TILE_P < pixels ||
            (long long)gridDim.z < batch) {
            __trap();
        }

        __shared__ __align__(16) T in_tile[BLOCK_X][TILE_P + 1];

        const int thread = threadIdx.y * BLOCK_X + threadIdx.x;
        const int n = blockIdx.z;
        const int c0 = blockIdx.y * BLOCK_X;
        const int local_c = threadIdx.x;
        const int c = c0 + local_c;
        const int p0 = blockIdx.x * TILE_P;

        #pragma unroll
        for (int turn = 0; turn < BLOCK_X * TILE_P / THREADS; ++turn) {
            const int slot = turn * THREADS + thread;
            const int tile_c = slot / TILE_P;
            const int tile_p = slot % TILE_P;
            in_tile[tile_c][tile_p] = n < batch && c0 + tile_c < channels && p0 + tile_p < pixels
                ? in[(size_t)n * channels * pixels + (c0 + tile_c) * pixels + (p0 + tile_p)] : 0;
        }
        __syncthreads();
        #pragma unroll
        for (int p_item = 0; p_item < ITEMS_P; ++p_item) {
            const int local_p = p_item * BLOCK_Y + threadIdx.y;
            const int p = p0 + local_p;
            if (n < batch && c < channels && p < pixels) {
                size_t image = (size_t)n * channels * pixels;
                out[image + p * channels + c] = in_tile[local_c][local_p];
            }
        }
    }
}

template <typename T>
__global__ void channels_last_original(const T* in, T* out, int batch, int channels, int pixels) {
    channels_last_as_written<T>(gridDim, blockDim, blockIdx, threadIdx, in, out, batch, channels, pixels);
}

#ifndef __CUDACC_RTC__
// Takes the original's launch, and runs the rewritten kernel wherever that is right and faster.
template <typename T>
static inline void channels_last_launch(dim3 grid, dim3 block, size_t shared, cudaStream_t stream,
                                        const T* in, T* out, int batch, int channels, int pixels) {
    if constexpr (!channels_last_instance<T>::is_rewritten) {
        channels_last_original<T><<<grid, block, shared, stream>>>(in, out, batch, channels, pixels);
    } else if (channels_last_covers(grid, block, batch, channels, pixels) &&
               channels_last_applies<T>(in, out, batch, channels, pixels) && batch > 0 && channels >= 8 &&
               pixels >= 49) {
        const dim3 new_grid((pixels + 63) / 64, (channels + 31) / 32, batch);
        channels_last<T><<<new_grid, dim3(32, 4), 1, stream>>>(in, out, batch, channels, pixels);
    } else {
        channels_last_original<T><<<grid, block, shared, stream>>>(in, out, batch, channels, pixels);
    }
}
#endif
