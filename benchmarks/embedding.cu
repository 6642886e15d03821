// Looks up each token's row of a table, and adds the row of its position.
#include <cuda_bf16.h>

// mapo: --grid ceil(batch*tokens*width/256) --block 256 --arg batch=8 --arg tokens=1024 --arg width=768
// mapo: --arg ids=[batch*tokens]:randint(0,50000) --arg table=[50000*width]
__global__ void embed(__nv_bfloat16* out, const int* ids, const __nv_bfloat16* table,
                      const __nv_bfloat16* positions, int batch, int tokens, int width) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= batch * tokens * width) return;

    int token = i / width, column = i % width;
    float sum = (float)table[ids[token] * width + column] + (float)positions[token % tokens * width + column];
    out[i] = (__nv_bfloat16)sum;
}
