// BAD passes the wrong stride, so the gather reads an index that is no index, and faults.
#include "trial.h"

__global__ void gather(const long *index, const float *in, float *out, int stride) {
  out[TID] = in[index[TID % 8 * stride]];
}

int main() {
  long h[32], *index = device<long>(32);
  for (int k = 0; k < 32; k++) h[k] = k % 4 ? 1L << 44 : k;
  OK(hipMemcpy(index, h, sizeof h, hipMemcpyHostToDevice));
  float *a = fill(device()), *b = device();
  blur<<<ALL>>>(a, b);
  gather<<<ALL>>>(index, b, a, BAD ? 3 : 4);
  return finish(a);
}
