#include <math.h>
#include <stdio.h>

#define WIDTH 24
typedef float real;
static const real weights[3] = {0.25f, 0.5f, 0.25f};

static real blend(real left, real middle, real right) {
    return weights[0] * left + weights[1] * middle + weights[2] * right;
}

void gemm(int n, int m, int p, real beta, real c[n][m], const real a[n][p], const real b[p][m]) {
    int i, j, k;
    for (i = 0; i < n; i++) {
        for (j = 0; j < m; j++) c[i][j] *= beta;
        for (k = 0; k < p; k++)
            for (j = 0; j < m; j++) c[i][j] += a[i][k] * b[k][j];
    }
}

void jacobi(int steps, int n, real a[restrict n], real* restrict b) {
    for (int t = 0; t < steps; t++) {
        for (int i = 1; i < n - 1; i++) b[i] = blend(a[i - 1], a[i], a[i + 1]);
        for (int i = 1; i < n - 1; i++) a[i] = b[i];
    }
}

void both_ways(int n, int m, const real* a, const real* p, const real* r, real* q, real* s) {
    for (int i = 0; i < n; i++) {
        q[i] = 0;
        for (int j = 0; j < m; j++) {
            s[j] += r[i] * a[i * m + j];
            q[i] += a[i * m + j] * p[j];
        }
    }
}

void eliminate(int n, double a[n][n]) {
    for (int k = 0; k < n; k++) {
        a[k][k] = 4 + fabs(a[k][k]) + n;
        for (int i = k + 1; i < n; i++) a[i][k] /= a[k][k];
        for (int i = k + 1; i < n; i++)
            for (int j = k + 1; j < n; j++) a[i][j] -= a[i][k] * a[k][j];
    }
}

void lower_triangle(int n, real a[][WIDTH], real out[n][n]) {
    const real scale = 1.0f / WIDTH;
    real sum;
    if (n < 2) return;
    for (int i = 0; i < n; i++)
        for (int j = 0; j <= i; j++) {
            sum = 0;
            for (int k = 0; k < WIDTH; k++) sum += a[i][k] * a[j][k];
            out[i][j] = scale * sum;
        }
}

void corner(int n, real a[][48]) {
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) a[i][j] += i;
}

void pitched(int n, int m, int pitch, real* a) {
    for (int i = 0; i < n; i++)
        for (int j = m - 1; j >= 0; j--) a[i * pitch + j] *= 2;
}

void volume(int n, int m, int p, const real in[n][m][p], real out[p][m][n]) {
    for (int i = 0; i < n; i += 2)
        for (int j = 0; j < m; j++)
            for (int k = 0; k < p; k++) out[k][j][i] = in[i][j][k];
}

void dot(size_t n, const real* x, const real* y, real* result) {
    real sum = 0;
    for (size_t i = 0; i < n; i++) sum += x[i] * y[i];
    *result = sum;
}

void histogram(int n, const unsigned char* keys, int* counts) {
    for (int bin = 0; bin < 256; bin++) counts[bin] = 0;
    for (int i = 0; i < n; i++) counts[keys[i]]++;
}

void column_scan(int n, int m, real a[n][m]) {
    for (int i = 1; i < n; i++)
        for (int j = 0; j < m; j++) a[i][j] += a[i - 1][j];
}

void scan(int n, real* a) {
    for (int i = 1; i < n; i++) a[i] += a[i - 1];
}

void scatter(int n, const int* to, const real* x, real* y) {
    for (int i = 0; i < n; i++) y[to[i]] = x[i];
}

void running(int n, real* a) {
    real last = 0;
    for (int i = 0; i < n; i++) {
        last = 0.5f * last + a[i];
        a[i] = last;
    }
}

void noisy(int n, real* a) {
    for (int i = 0; i < n; i++) printf("%f\n", a[i]);
}

real first(int n, real* a) { return a[0]; }

static real data[100];

int main(void) {
    scan(100, data);
    return 0;
}
