// The Q matrix of non-Cartesian MRI reconstruction: every k-space sample adds a wave to every voxel.
#include <math.h>

#define TWO_PI 6.2831853f

// mapo: --arg samples=2048 --arg voxels=262144
void mri_q(int samples, int voxels, const float* kx, const float* ky, const float* kz,
           const float* magnitude, const float* x, const float* y, const float* z, float* q_real,
           float* q_imag) {
    for (int s = 0; s < samples; s++) {
        for (int v = 0; v < voxels; v++) {
            float phase = TWO_PI * (kx[s] * x[v] + ky[s] * y[v] + kz[s] * z[v]);
            q_real[v] += magnitude[s] * cosf(phase);
            q_imag[v] += magnitude[s] * sinf(phase);
        }
    }
}
