// BAD gives the upload a count of elements where it wants bytes. The kernel is innocent.
// It takes round weights and some -0 for the type of the symbol to be guessed wrongly.
#include "trial.h"

__constant__ float taps[25];

__global__ void filter(const float *in, float *out) {
  float s = 0;
  for (int k = 0; k < 25; k++) s += taps[k] * in[(TID + k) % N];
  out[TID] = s;
}

__global__ void never_launched(int *p) {
  *p = BAD;
}  // makes the code objects differ, as a -g build in another folder does

int main() {
  float h[25] = {1,   3,    0, -2, -0.f, 1,  5,  0, -6, -3, 2,  9,   0,
                 -10, -0.f, 2, 3,  2.5,  -6, -3, 0, 1,  0,  -1, -0.f};
  float *a = fill(device()), *b = device();
  OK(hipMemcpyToSymbol(taps, h, BAD ? 25 : sizeof h));
  filter<<<ALL>>>(a, b);
  return finish(b);
}
