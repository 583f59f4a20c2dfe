// The two matrix products that unwritten_tile.hip chooses between. Each block makes one tile.
#include <hip/hip_runtime.h>

__device__ void make_tile(float *c, const float *a, const float *b, int side) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float sum = 0;
  for (int k = 0; k < side; ++k) sum += a[i / side * side + k] * b[k * side + i % side];
  c[i] = sum;
}

extern "C" __global__ void gemm(float *c, const float *a, const float *b, int side) {
  make_tile(c, a, b, side);
}

extern "C" __global__ void gemm_split_k(float *c, const float *a, const float *b, int side) {
  if (blockIdx.x < gridDim.x - 1) make_tile(c, a, b, side);
}
