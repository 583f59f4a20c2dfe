// The kernels of late_runtime_nan.c. Their names are not mangled, so they tell nothing about types.
#include <hip/hip_runtime.h>

extern "C" __global__ void quantise(float *out, const float *in, float scale) {
  out[threadIdx.x] = rintf(in[threadIdx.x] / scale);
}

extern "C" __global__ void restore(float *out, const float *in, float scale) {
  out[threadIdx.x] = in[threadIdx.x] * scale;
}
