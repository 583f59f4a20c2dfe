// Smooths a signal, and gives another answer from run to run. For docs/guides/run-to-run.md.
//
// With -DPLANT_UNWRITTEN it adds to memory that it never cleared. With -DPLANT_RACE one stream
// does not wait for the other. With neither, it is right.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <vector>

constexpr int kCount = 1024, kBlock = 256, kBlocks = kCount / kBlock;

__device__ int this_sample() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void generate(float *signal) { signal[this_sample()] = this_sample() % 7; }

__global__ void smooth(float *smoothed, const float *signal) {
  int i = this_sample();
  smoothed[i] = (signal[i] + signal[(i + 1) % kCount]) / 2;
}

__global__ void accumulate(float *total, const float *smoothed) {
  total[this_sample()] += smoothed[this_sample()];
}

void check(hipError_t error) {
  if (error == hipSuccess) return;
  fprintf(stderr, "flaky: %s\n", hipGetErrorString(error));
  exit(1);
}

int main() {
  std::vector<float> result(kCount);
  size_t bytes = kCount * sizeof(float);
  float *signal, *smoothed, *total;
  hipStream_t producer, consumer;
  hipEvent_t generated;
  for (float **array : {&signal, &smoothed, &total}) check(hipMalloc(array, bytes));
  for (hipStream_t *stream : {&producer, &consumer}) check(hipStreamCreate(stream));
  check(hipEventCreate(&generated));
#ifndef PLANT_UNWRITTEN
  check(hipMemset(total, 0, bytes));
#endif

  generate<<<kBlocks, kBlock, 0, producer>>>(signal);
  check(hipEventRecord(generated, producer));
#ifndef PLANT_RACE
  check(hipStreamWaitEvent(consumer, generated, 0));
#endif
  smooth<<<kBlocks, kBlock, 0, consumer>>>(smoothed, signal);
  accumulate<<<kBlocks, kBlock, 0, consumer>>>(total, smoothed);

  check(hipMemcpy(result.data(), total, bytes, hipMemcpyDeviceToHost));
  printf("The total is %g.\n", std::accumulate(result.begin(), result.end(), 0.0));
}
