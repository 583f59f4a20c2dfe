// A softmax over the rows of a matrix, in one source for CUDA and HIP. For docs/guides/cuda-port.md.
//
// Its sum takes a warp to have 32 lanes. That is right on NVIDIA, and drops half of each row where
// a wave has 64. Build it with -DFIXED to mend that.
#ifdef __NVCC__
#define hipMalloc cudaMalloc
#define hipMemcpy cudaMemcpy
#define hipMemcpyHostToDevice cudaMemcpyHostToDevice
#define hipMemcpyDeviceToHost cudaMemcpyDeviceToHost
#define __shfl_down(value, distance) __shfl_down_sync(~0u, value, distance)
#else
#include <hip/hip_runtime.h>
#endif

#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <vector>

// One block takes each row, with a thread for each column.
constexpr int kRows = 16, kColumns = 128;

__global__ void exponentials(float *powers, const float *scores) {
  int i = blockIdx.x * kColumns + threadIdx.x;
  powers[i] = expf(scores[i]);
}

__global__ void row_sums(float *sums, const float *powers) {
  __shared__ float warp_sums[kColumns / 32];
  float sum = powers[blockIdx.x * kColumns + threadIdx.x];
#ifdef FIXED
  for (int distance = warpSize / 2; distance; distance /= 2) sum += __shfl_down(sum, distance);
#else
  for (int distance = 16; distance; distance /= 2) sum += __shfl_down(sum, distance);
#endif
  if (threadIdx.x % warpSize == 0) warp_sums[threadIdx.x / warpSize] = sum;
  __syncthreads();
  if (threadIdx.x > 0) return;
  for (int warp = 1; warp < kColumns / warpSize; ++warp) sum += warp_sums[warp];
  sums[blockIdx.x] = sum;
}

__global__ void divide(float *shares, const float *powers, const float *sums) {
  int i = blockIdx.x * kColumns + threadIdx.x;
  shares[i] = powers[i] / sums[blockIdx.x];
}

void check(int error) {
  if (error == 0) return;
  fprintf(stderr, "softmax: a call to the GPU failed with error %d\n", error);
  exit(1);
}

int main() {
  std::vector<float> matrix(kRows * kColumns);
  for (size_t i = 0; i < matrix.size(); ++i) matrix[i] = i * 7919 % 1000 / 250.0f;
  size_t bytes = matrix.size() * sizeof(float);
  float *scores, *powers, *shares, *sums;
  for (float **array : {&scores, &powers, &shares}) check(hipMalloc(array, bytes));
  check(hipMalloc(&sums, kRows * sizeof(float)));
  check(hipMemcpy(scores, matrix.data(), bytes, hipMemcpyHostToDevice));

  exponentials<<<kRows, kColumns>>>(powers, scores);
  row_sums<<<kRows, kColumns>>>(sums, powers);
  divide<<<kRows, kColumns>>>(shares, powers, sums);

  check(hipMemcpy(matrix.data(), shares, bytes, hipMemcpyDeviceToHost));
  printf("The first row adds up to %.3f.\n", std::accumulate(&matrix[0], &matrix[kColumns], 0.0));
}
