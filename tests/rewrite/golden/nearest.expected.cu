// Rewritten by Mapo, with this recipe:
//   mapo recipe 1
//   unroll_and_jam c 8
//   vectorize d 4
// The launch was: --grid ceil(m/128) --block 128
// mapo: --grid ceil(m/128) --block 128 --arg m=65536 --arg n=16 --arg k=32
__global__ void nearest(const float* points, const float* centres, int* labels, int m, int n, int k) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= m) return;
    float best = 1e30f;
    int label = -1;
    const int c_end = n - n % 8;
    const bool is_aligned = ((size_t)points | (size_t)centres) % 16 == 0 && k % 4 == 0;
    for (int c0 = 0; c0 < c_end; c0 += 8) {
        float distance[8] = {};
        const int d_end = is_aligned ? k : 0;
        for (int d0 = 0; d0 < d_end; d0 += 4) {
            __align__(16) float points_vector[4];
            *reinterpret_cast<float4*>(points_vector) = *reinterpret_cast<const float4*>(&points[i * k + d0]);
            __align__(16) float centres_vector[8][4];
            #pragma unroll
            for (int c_item = 0; c_item < 8; ++c_item) {
                *reinterpret_cast<float4*>(centres_vector[c_item]) =
                    *reinterpret_cast<const float4*>(&centres[(c0 + c_item) * k + d0]);
            }
            #pragma unroll
            for (int v = 0; v < 4; ++v) {
                #pragma unroll
                for (int c_item = 0; c_item < 8; ++c_item) {
                    distance[c_item] += fabsf(points_vector[v] - centres_vector[c_item][v]);
                }
            }
        }
        for (int d = d_end; d < k; ++d) {
            #pragma unroll
            for (int c_item = 0; c_item < 8; ++c_item) {
                const int c = c0 + c_item;
                distance[c_item] += fabsf(points[i * k + d] - centres[c * k + d]);
            }
        }
        #pragma unroll
        for (int c_item = 0; c_item < 8; ++c_item) {
            const int c = c0 + c_item;
            if (distance[c_item] < best) {
                best = distance[c_item];
                label = c;
            }
        }
    }
    for (int c = c_end; c < n; ++c) {
        float distance = 0.0f;
        const int d_end = is_aligned ? k : 0;
        for (int d0 = 0; d0 < d_end; d0 += 4) {
            __align__(16) float points_vector[4];
            *reinterpret_cast<float4*>(points_vector) = *reinterpret_cast<const float4*>(&points[i * k + d0]);
            __align__(16) float centres_vector[4];
            *reinterpret_cast<float4*>(centres_vector) =
                *reinterpret_cast<const float4*>(&centres[c * k + d0]);
            #pragma unroll
            for (int v = 0; v < 4; ++v) distance += fabsf(points_vector[v] - centres_vector[v]);
        }
        for (int d = d_end; d < k; ++d) distance += fabsf(points[i * k + d] - centres[c * k + d]);
        if (distance < best) {
            best = distance;
            label = c;
        }
    }
    labels[i] = label;
}
