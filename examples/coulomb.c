// The Coulombic potential on a plane of grid points; each atom is four floats: x, y, z and charge.
#include <math.h>

// mapo: --arg width=512 --arg height=512 --arg n_atoms=4000 --arg spacing=0.1 --arg z=1.5
void coulomb(const float* atoms, float* potential, int width, int height, int n_atoms, float spacing,
             float z) {
    for (int j = 0; j < height; j++) {
        for (int i = 0; i < width; i++) {
            float x = spacing * i;
            float y = spacing * j;
            float energy = 0.0f;
            for (int a = 0; a < n_atoms; a++) {
                float dx = x - atoms[4 * a];
                float dy = y - atoms[4 * a + 1];
                float dz = z - atoms[4 * a + 2];
                energy += atoms[4 * a + 3] / sqrtf(dx * dx + dy * dy + dz * dz);
            }
            potential[j * width + i] = energy;
        }
    }
}
