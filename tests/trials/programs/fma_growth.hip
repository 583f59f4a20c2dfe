// Stiff springs. BAD only fuses the multiply-add, so the runs part by rounding that the physics then
// amplifies.
#include "trial.h"

__global__ void spring(const float *x, float *next) {
#pragma clang fp contract(off)
  int i = TID;
  float stretch = x[(i + 1) % N] - x[i];
  next[i] = BAD ? fmaf(sinf(200 * stretch), 0.7f, x[i]) : sinf(200 * stretch) * 0.7f + x[i];
}

int main() {
  float *a = fill(device()), *b = device();
  for (int s = 0; s < 4; s++) {
    spring<<<ALL>>>(a, b);
    std::swap(a, b);
  }
  return finish(a);
}
