// Turns a batch of images from NCHW into NHWC: a transpose of each image's channels and pixels.
// mapo: --kernel 'channels_last<float>' --grid ceil(pixels/32),ceil(channels/8),batch --block 32,8
// mapo: --arg batch=32 --arg channels=128 --arg pixels=3136
template <typename T>
__global__ void channels_last(const T* in, T* out, int batch, int channels, int pixels) {
    int p = blockIdx.x * blockDim.x + threadIdx.x;
    int c = blockIdx.y * blockDim.y + threadIdx.y;
    int n = blockIdx.z;
    if (n >= batch || c >= channels || p >= pixels) return;

    size_t image = (size_t)n * channels * pixels;
    out[image + p * channels + c] = in[image + c * pixels + p];
}
