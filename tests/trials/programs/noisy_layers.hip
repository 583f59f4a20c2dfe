// Twelve fp16 layers. BAD sums in another order, so every launch is noisy.
// With an argument, such as 1.06, the ninth normalise is off by that factor.
#include <random>

#include "trial.h"

typedef _Float16 half_t;
constexpr int W = 128;

__global__ void dense(half_t *out, const half_t *x, const half_t *w) {
  half_t sum = 0;
  for (int k = 0; k < W; k++) {
    int j = BAD ? W - 1 - k : k;
    sum += x[blockIdx.x * W + j] * w[j * W + threadIdx.x];
  }
  out[TID] = sum;
}

__global__ void normalise(half_t *out, const half_t *x, float gain) {
  float squares = 0;
  for (int j = 0; j < W; j++) squares += float(x[blockIdx.x * W + j]) * float(x[blockIdx.x * W + j]);
  out[TID] = float(x[TID]) * rsqrtf(squares / W) * gain;
}

__global__ void add(half_t *h, const half_t *x) { h[TID] += half_t(tanhf(x[TID])); }

half_t *random_halves(int n, float size) {
  static std::minstd_rand generator;  // Not rand(), which HIP 6 seeds anew.
  std::vector<half_t> host(n);
  for (auto &v : host) v = size * (int(generator() % 2001) - 1000) / 1000;
  half_t *p = device<half_t>(n);
  OK(hipMemcpy(p, host.data(), n * 2, hipMemcpyHostToDevice));
  return p;
}

int main(int argc, char **argv) {
  half_t *h = random_halves(N, 1), *normed = device<half_t>(), *mixed = device<half_t>(), result[N];
  for (int layer = 1; layer <= 12; layer++) {
    normalise<<<ALL>>>(normed, h, argc > 1 && layer == 9 ? atof(argv[1]) : 1);
    dense<<<ALL>>>(mixed, normed, random_halves(W * W, 0.15f));
    add<<<ALL>>>(h, mixed);
  }
  OK(hipMemcpy(result, h, sizeof result, hipMemcpyDeviceToHost));
  printf("%g\n", float(result[5]));
}
