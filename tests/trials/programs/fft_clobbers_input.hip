// An out-of-place transform uses its input as scratch, and the caller reads that input again.
#include "trial.h"

__global__ void butterflies(float *in, float *out) {
  float a = in[TID], b = in[TID + N / 2];
  out[TID] = a + b;
  out[TID + N / 2] = a - b;
}

__global__ void untangle(const float *in, float *out) { out[TID] = 0.5f * (in[TID] + in[N - 1 - TID]); }

__global__ void advance(float *field, const float *force) { field[TID] += 0.01f * force[TID]; }

void transform(float *in, float *out, float *work) {
  float *middle = BAD ? in : work;
  butterflies<<<N / 256, 128>>>(in, middle);
  untangle<<<ALL>>>(middle, out);
}

int main() {
  float *field = fill(device()), *spectrum = device(), *force = device(), *work = device();
  for (int step = 0; step < 3; step++) {
    transform(field, spectrum, work);
    blur<<<ALL>>>(spectrum, force);
    advance<<<ALL>>>(field, force);
  }
  return finish(field);
}
