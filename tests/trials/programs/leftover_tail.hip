// The output buffer's old contents differ between runs just where the fault lies.
#include "trial.h"

__global__ void scale(float *out, const float *in) { out[TID] = in[TID] * (BAD && TID >= N - 32 ? 6 : 2); }

__global__ void twice(float *out, const float *in) { out[TID] = 2 * in[TID]; }

int main() {
  float *x = fill(device()), *y = device(), *z = device();
  OK(hipMemset(y, 0, (N - 32) * 4));
  scale<<<ALL>>>(y, x);
  twice<<<ALL>>>(z, y);
  return finish(z);
}
