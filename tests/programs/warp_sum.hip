// One source for HIP and CUDA: it smooths samples and sums them, warp by warp.
// Plant: "bad" takes every warp to have 32 lanes. That is right on NVIDIA, and drops half of each on wave 64.
#include "program.h"

constexpr int kBlock = 256, kBlocks = 8, kCount = kBlock * kBlocks;

__global__ void smooth(float *out, const float *in, int count) {
  int i = global_id();
  out[i] = 0.3f * in[(i + count - 1) % count] + 0.4f * sqrtf(in[i]) + 0.3f * in[(i + 1) % count];
}

__global__ void block_sums(float *sums, const float *values, bool assume_32_lanes) {
  __shared__ float partial[kBlock / 32];
  float value = values[global_id()];
  for (int distance = assume_32_lanes ? 16 : warpSize / 2; distance; distance /= 2)
    value += __shfl_down(value, distance);
  if (threadIdx.x % warpSize == 0) partial[threadIdx.x / warpSize] = value;
  __syncthreads();
  if (threadIdx.x) return;
  float sum = 0;
  for (int warp = 0; warp < kBlock / warpSize; ++warp) sum += partial[warp];
  sums[blockIdx.x] = sum;
}

__global__ void normalise(float *out, const float *values, const float *sums) {
  out[global_id()] = values[global_id()] * kBlock / sums[blockIdx.x];
}

int main(int, char **argv) {
  float *values = upload(samples(kCount)), *smoothed = fresh<float>(kCount), *sums = fresh<float>(kBlocks);
  for (int step = 0; step < 3; ++step) {
    smooth<<<kBlocks, kBlock>>>(smoothed, values, kCount);
    block_sums<<<kBlocks, kBlock>>>(sums, smoothed, given(argv, "bad"));
    normalise<<<kBlocks, kBlock>>>(values, smoothed, sums);
  }
  print_sum("sum", values, kCount);
}
