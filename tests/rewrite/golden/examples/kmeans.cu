// The assignment step of k-means: labels each point with its nearest centre.
#include <cfloat>

__device__ float squared_distance(const float* p, const float* q, int dims) {
    float sum = 0.0f;
    for (int d = 0; d < dims; d++) {
        float diff = p[d] - q[d];
        sum += diff * diff;
    }
    return sum;
}

// Rewritten by Mapo, with this recipe:
//   mapo recipe 1
//   cudaize x=i:128
//   unroll_and_jam c 16
//   vectorize d 4
//   launch_bounds 8
// The launch was: --grid ceil(n/256) --block 256
// mapo: --grid ceil(n/128) --block 128 --arg n=262144 --arg k=16 --arg dims=32
__global__ void __launch_bounds__(256, 4)
assign_clusters(const float* points, const float* centres, int* labels, int n, int k, int dims) {
    constexpr int BLOCK_X = 128;

    // Any other launch would give wrong numbers.
    if (blockDim.x != BLOCK_X || blockDim.y != 1 || blockDim.z != 1 ||
        (long long)gridDim.x * BLOCK_X < n || n > 0x7ff00000 || k > 0x7ff00000 || dims > 0x7ff00000) {
        __trap();
    }

    const int i = blockIdx.x * BLOCK_X + threadIdx.x;
    if (i >= n) return;

    int nearest = 0;
    float best = FLT_MAX;
    const int c_end = k - k % 16;
    const bool is_aligned = ((size_t)points | (size_t)centres) % 16 == 0 && dims % 4 == 0;
    for (int c0 = 0; c0 < c_end; c0 += 16) {
        float sum[16] = {};
        const int d_end = is_aligned ? dims : 0;
        for (int d0 = 0; d0 < d_end; d0 += 4) {
            __align__(16) float points_vector[4];
            *reinterpret_cast<float4*>(points_vector) =
                *reinterpret_cast<const float4*>(&points[(long long)(i * dims) + d0]);
            __align__(16) float centres_vector[16][4];
            #pragma unroll
            for (int c_item = 0; c_item < 16; ++c_item) {
                *reinterpret_cast<float4*>(centres_vector[c_item]) =
                    *reinterpret_cast<const float4*>(&centres[(long long)((c0 + c_item) * dims) + d0]);
            }
            #pragma unroll
            for (int v = 0; v < 4; ++v) {
                #pragma unroll
                for (int c_item = 0; c_item < 16; ++c_item) {
                    float diff = points_vector[v] - centres_vector[c_item][v];
                    sum[c_item] += diff * diff;
                }
            }
        }
        for (int d = d_end; d < dims; ++d) {
            #pragma unroll
            for (int c_item = 0; c_item < 16; ++c_item) {
                const int c = c0 + c_item;
                float diff = points[(long long)(i * dims) + d] - centres[(long long)(c * dims) + d];
                sum[c_item] += diff * diff;
            }
        }
        #pragma unroll
        for (int c_item = 0; c_item < 16; ++c_item) {
            const int c = c0 + c_item;
            float distance = sum[c_item];
            if (distance < best) {
                best = distance;
                nearest = c;
            }
        }
    }
    for (int c = c_end; c < k; ++c) {
        float sum = 0.0f;
        const int d_end = is_aligned ? dims : 0;
        for (int d0 = 0; d0 < d_end; d0 += 4) {
            __align__(16) float points_vector[4];
            *reinterpret_cast<float4*>(points_vector) =
                *reinterpret_cast<const float4*>(&points[(long long)(i * dims) + d0]);
            __align__(16) float centres_vector[4];
            *reinterpret_cast<float4*>(centres_vector) =
                *reinterpret_cast<const float4*>(&centres[(long long)(c * dims) + d0]);
            #pragma unroll
            for (int v = 0; v < 4; ++v) {
                float diff = points_vector[v] - centres_vector[v];
                sum += diff * diff;
            }
        }
        for (int d = d_end; d < dims; ++d) {
            float diff = points[(long long)(i * dims) + d] - centres[(long long)(c * dims) + d];
            sum += diff * diff;
        }
        float distance = sum;
        if (distance < best) {
            best = distance;
            nearest = c;
        }
    }
    labels[i] = nearest;
}
