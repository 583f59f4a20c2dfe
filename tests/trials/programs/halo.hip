// A faulty kernel fills the halo at the end of an array.
#include "trial.h"

__global__ void fill_halo(float *halo, const float *x) { halo[TID] = x[TID] * (BAD ? 3 : 1); }

__global__ void stencil(float *out, const float *x) { out[TID] = x[TID] + x[TID + 8]; }

int main() {
  float *x = fill(device(N + 8)), *out = device();
  fill_halo<<<1, 8>>>(x + N, x);
  stencil<<<ALL>>>(out, x);
  return finish(out);
}
