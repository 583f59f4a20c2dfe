// An all-reduce: two launches of `all_reduce`, on two streams, each wait for the other's flag.
// Plant: B's `finish`, launch 3, scales by the wrong count.
// Verdict: recording ends, and coverage says what it could not capture of launches 1 and 2.
// Against B, `finish` is the origin.
#include "../program.h"

constexpr int kCount = 64;

__global__ void all_reduce(float *sum, const float *mine, const float *theirs, int *flags, int rank) {
  if (threadIdx.x == 0) {
    atomicExch(&flags[rank], 1);
    while (!atomicAdd(&flags[1 - rank], 0)) __builtin_amdgcn_s_sleep(1);
  }
  __syncthreads();
  sum[threadIdx.x] = mine[threadIdx.x] + theirs[threadIdx.x];
}

__global__ void finish(float *mean, const float *sum, int ranks) {
  mean[threadIdx.x] = sum[threadIdx.x] / ranks;
}

int main(int, char **argv) {
  float *parts[] = {upload(samples(kCount, 0)), upload(samples(kCount, 1))};
  float *sums[] = {fresh<float>(kCount), fresh<float>(kCount)}, *mean = fresh<float>(kCount);
  int *flags = zeros<int>(2);
  hipStream_t streams[] = {new_stream(), new_stream()};
  for (int rank : {0, 1})
    all_reduce<<<1, kCount, 0, streams[rank]>>>(sums[rank], parts[rank], parts[1 - rank], flags, rank);
  HIP(hipDeviceSynchronize());
  finish<<<1, kCount>>>(mean, sums[0], given(argv, "bad") ? 3 : 2);
  print_sum("mean", mean, kCount);
}
