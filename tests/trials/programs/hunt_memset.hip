// A convergence loop. BAD clears the residual only before the first step, so it never converges and runs
// longer.
#include "trial.h"

__global__ void relax(const float *in, float *out, float *residual) {
  int i = TID;
  out[i] = 0.5f * in[i] + 0.25f * (in[(i + 1) % N] + in[(i + N - 1) % N]);
  if (i == 7) atomicAdd(residual, fabsf(out[i] - in[i]));
}

int main() {
  float *a = fill(device()), *b = device(), *residual = device(1), r = 1;
  for (int s = 0; s < 100 && r > 4e-3f; s++) {
    if (!BAD || s == 0) OK(hipMemset(residual, 0, 4));
    relax<<<ALL>>>(a, b, residual);
    std::swap(a, b);
    OK(hipMemcpy(&r, residual, 4, hipMemcpyDeviceToHost));
  }
  return finish(a);
}
